//! `k8s_cp`: copies files into a container with `tar`, or out of it with `cat`. Neither way holds a file in memory.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::{Component, Path, PathBuf};

use rolecall_engine::{ArgSpec, Args, Context, ModuleError, ModuleResult, Param, normalize_path};
use rolecall_template::{Value, map};
use tokio::sync::mpsc;

use super::container_spec;
use super::remote::{Captured, Container, Exit, Fault};
use crate::modules::results::with_warnings;
use crate::releases::Feature;
use crate::{Access, Request, failure, object};

const FAILED: &str = "Failed to copy object due to";
/// The size of one message to the container.
const CHUNK_BYTES: usize = 32 << 10;
/// `tar` reads whole records of this size, so this much padding lets it see the archive's end.
const TAR_RECORD: [u8; 10_240] = [0; 10_240];
/// The mode of a file made from `content`, as upstream's temporary file has it.
const CONTENT_MODE: u32 = 0o600;
/// Lists the files below `$1` in an image that has a shell but no `find`.
const SHELL_FIND: &str = r#"walk() { for f in "$1"/* "$1"/.[!.]* "$1"/..?*; do
if [ -L "$f" ]; then :; elif [ -d "$f" ]; then walk "$f"; elif [ -f "$f" ]; then printf '%s\n' "$f"; fi; done; }; walk "$1""#;

pub(crate) fn spec() -> ArgSpec {
    let own = [
        Param::path("remote_path").required(),
        Param::path("local_path"),
        Param::str("content"),
        Param::str("state").default("to_pod").choices(&["to_pod", "from_pod"]),
        Param::bool("no_preserve").default(false),
    ];
    let source = &["local_path", "content"];
    container_spec(own).check_mode().mutually_exclusive(source).required_one_of(source)
}

pub(crate) fn run(args: &Args, context: &Context<'_>) -> ModuleResult {
    let access = Access::new(args, context)?;
    let container = Container::new(&access, context.control(), args)?;
    check_container(&access, &container, context)?;
    let transfer = Transfer { container, args, context, remote: args.str("remote_path").unwrap_or_default() };
    match (args.str("state"), args.str("local_path")) {
        (Some("from_pod"), Some(local)) => transfer.download(local),
        (Some("from_pod"), None) => {
            Err(ModuleError::new("state is from_pod but all of the following are missing: local_path"))
        }
        (_, local) => transfer.upload(local),
    }
}

fn check_container(access: &Access<'_>, container: &Container<'_>, context: &Context<'_>) -> Result<(), ModuleError> {
    let (cluster, target) = (access.cluster(), &container.pod);
    let pod = cluster.block_on(cluster.call(&Request::get(target.path()))).map_err(|error| {
        let (namespace, name) = (target.namespace.as_deref().unwrap_or(""), target.name.as_deref().unwrap_or(""));
        failure(&format!("Namespace={namespace} Kind=Pod Name={name}: Failed requested object"), &error)
    })?;
    let statuses = object::items(&pod, &["status", "containerStatuses"]);
    let mut all = statuses.iter().chain(object::items(&pod, &["status", "initContainerStatuses"]));
    let complaint = match container.name.as_deref() {
        Some(name) => match all.find(|status| status.str_at(&["name"]) == Some(name)) {
            None => format!("Pod has no container {name}"),
            Some(status) if status.get("started") == Some(&false.into()) && Feature::CopyNeedsStart.is_on(context) => {
                format!("Pod container {name} is not started")
            }
            Some(_) => return Ok(()),
        },
        None if statuses.is_empty() => format!("{target} has no started container"),
        None if statuses.len() > 1 => "Pod contains more than 1 container, option 'container' should be set".into(),
        None => return Ok(()),
    };
    Err(ModuleError::new(complaint))
}

fn local_failure(path: &Path, cause: &io::Error) -> ModuleError {
    ModuleError::new(format!("{FAILED}: {}: {cause}", path.display()))
}

struct Transfer<'a> {
    container: Container<'a>,
    args: &'a Args,
    context: &'a Context<'a>,
    remote: &'a str,
}

impl Transfer<'_> {
    /// Whether the remote path is a folder, if it exists.
    fn remote_is_folder(&self) -> Result<Option<bool>, ModuleError> {
        let test = |flag| {
            let exit = self.container.run(&["test", flag, self.remote], None, &mut io::sink());
            exit.map(|exit| exit.code == 0).map_err(|fault| fault.failure(FAILED))
        };
        test("-e")?.then(|| test("-d")).transpose()
    }

    fn upload(&self, local: Option<&str>) -> ModuleResult {
        let source = local.map(|local| self.find_local(local)).transpose()?;
        let mut destination = PathBuf::from(self.remote);
        if self.remote_is_folder()? == Some(true) {
            let refusal = "When content is specified, remote path should not be an existing directory";
            // With a slash at its end, a folder's contents are copied and not the folder.
            destination.extend(local.ok_or_else(|| ModuleError::new(refusal))?.rsplit('/').next());
        }
        if !self.context.check_mode() {
            self.extract(source.as_deref(), &destination)?;
        }
        let result = match source {
            Some(source) => format!("{} successfully copied into remote Pod into {}", source.display(), self.remote),
            None => format!("Content successfully copied into {} on remote Pod", self.remote),
        };
        Ok(map! { "changed" => true, "result" => result })
    }

    fn find_local(&self, local: &str) -> Result<PathBuf, ModuleError> {
        let beside = Some(self.context.base_dir().join(local)).filter(|path| path.exists());
        let found = beside.or_else(|| self.context.find_file("files", local).ok());
        found.ok_or_else(|| ModuleError::new(format!("{local} does not exist in local filesystem")))
    }

    fn extract(&self, source: Option<&Path>, destination: &Path) -> Result<(), ModuleError> {
        let mut command = vec!["tar"];
        if self.args.flag("no_preserve") {
            command.extend(["--no-same-permissions", "--no-same-owner"]);
        }
        command.extend(["-xmf", "-"]);
        let mut name = destination.to_owned();
        if destination.is_absolute() {
            command.extend(["-C", "/"]);
            name = normalize_path(destination).components().skip(1).collect();
        }
        let content = self.args.str("content").unwrap_or_default();
        let (sender, chunks) = mpsc::channel(2);
        let (exit, packed) = std::thread::scope(|scope| {
            let packer = scope.spawn(|| pack(source, content, &name, Chunks(sender)));
            (self.container.run(&command, Some(chunks), &mut io::sink()), packer.join())
        });
        let exit = exit.map_err(|fault| fault.failure(FAILED))?;
        match packed.unwrap_or_else(|panic| std::panic::resume_unwind(panic)) {
            // A broken pipe means only that `tar` has ended.
            Err(cause) if cause.kind() != io::ErrorKind::BrokenPipe => {
                Err(local_failure(source.unwrap_or(destination), &cause))
            }
            _ if exit.code == 0 => Ok(()),
            _ => Err(ModuleError::new(format!("Failed to copy local file/directory into Pod due to: {}", exit.stderr))
                .with("command", command.into_iter().collect::<Value>())),
        }
    }

    fn download(&self, local: &str) -> ModuleResult {
        let missing = || ModuleError::new(format!("{} does not exist in remote pod filesystem", self.remote));
        let is_folder = self.remote_is_folder()?.ok_or_else(missing)?;
        let path = self.context.base_dir().join(local);
        let files = if is_folder { self.files_below(&path)? } else { vec![(self.remote.to_owned(), path)] };
        if files.is_empty() {
            let warning = format!("No file found from directory '{}' into remote Pod.", self.remote);
            return Ok(match Feature::TaskWarnings.is_on(self.context) {
                true => with_warnings(map! { "changed" => false }, [warning]),
                false => map! { "changed" => false, "warning" => warning },
            });
        }
        for (remote, path) in files.iter().filter(|_| !self.context.check_mode()) {
            let folder = path.parent().filter(|_| is_folder);
            let file = folder.map_or(Ok(()), std::fs::create_dir_all).and_then(|()| File::create(path));
            let mut file = file.map_err(|cause| local_failure(path, &cause))?;
            let exit = self.container.run(&["cat", remote], None, &mut file).map_err(|fault| fault.failure(FAILED))?;
            if exit.code != 0 {
                return Err(ModuleError::new(format!("Failed to copy file from Pod: {}", exit.stderr)));
            }
        }
        Ok(map! { "changed" => true, "result" => format!("{} successfully copied locally into {local}", self.remote) })
    }

    /// Each file in the remote folder, and where it goes.
    fn files_below(&self, local: &Path) -> Result<Vec<(String, PathBuf)>, ModuleError> {
        let list = |command: &[&str]| {
            let mut listing = Captured::default();
            self.container.run(command, None, &mut listing).map(|exit| (exit, listing.text()))
        };
        let listed = match list(&["find", self.remote, "-type", "f"]) {
            // Container runtimes report a missing program in either way.
            Err(Fault::NotStarted(_)) | Ok((Exit { code: 126 | 127, .. }, _)) => {
                list(&["/bin/sh", "-c", SHELL_FIND, "sh", self.remote])
            }
            listed => listed,
        };
        let (exit, listing) = listed.map_err(|fault| fault.failure(FAILED))?;
        if exit.code != 0 {
            return Err(ModuleError::new(format!("{FAILED}: {}", exit.stderr)));
        }
        // As with `cp -r`, a folder that exists gets the remote one inside it.
        let own_name = self.remote.rsplit('/').next().filter(|name| local.is_dir() && *name != "..");
        let root = local.join(own_name.unwrap_or_default());
        let place = |file: &str| match relative_to(self.remote, file) {
            Some(below) => Ok((file.to_owned(), root.join(below))),
            None => Err(ModuleError::new(format!("{FAILED}: the pod listed '{file}', which is outside the folder"))),
        };
        listing.lines().map(place).collect()
    }
}

/// The path of `file` below `folder`. The listing comes from the pod, which must not choose other local places.
fn relative_to<'a>(folder: &str, file: &'a str) -> Option<&'a Path> {
    let below = Path::new(file).strip_prefix(folder).ok()?;
    below.components().all(|component| matches!(component, Component::Normal(_))).then_some(below)
}

/// Hands what is written to the connection.
struct Chunks(mpsc::Sender<Vec<u8>>);

impl Write for Chunks {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let chunk = &bytes[..bytes.len().min(CHUNK_BYTES)];
        self.0.blocking_send(chunk.to_vec()).map(|()| chunk.len()).map_err(|_| io::ErrorKind::BrokenPipe.into())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Writes an archive that has the file or folder `source`, or else `content`, under `name`.
fn pack(source: Option<&Path>, content: &str, name: &Path, chunks: Chunks) -> io::Result<()> {
    let mut archive = tar::Builder::new(BufWriter::with_capacity(CHUNK_BYTES, chunks));
    archive.follow_symlinks(false);
    // BusyBox cannot read sparse entries.
    archive.sparse(false);
    match source {
        Some(folder) if folder.symlink_metadata()?.is_dir() => archive.append_dir_all(name, folder)?,
        Some(file) => archive.append_path_with_name(file, name)?,
        None => {
            let mut header = tar::Header::new_gnu();
            header.set_size(content.len() as u64);
            header.set_mode(CONTENT_MODE);
            header.set_uid(nix::unistd::geteuid().as_raw().into());
            header.set_gid(nix::unistd::getegid().as_raw().into());
            archive.append_data(&mut header, name, content.as_bytes())?;
        }
    }
    let mut output = archive.into_inner()?;
    output.write_all(&TAR_RECORD)?;
    output.flush()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_listed_file_must_be_inside_the_folder() {
        assert_eq!(relative_to("/data/", "/data/a/b"), Some(Path::new("a/b")));
        assert_eq!(relative_to("/data", "/data/../etc/passwd"), None);
        assert_eq!(relative_to("/data", "/etc/passwd"), None);
    }
}
