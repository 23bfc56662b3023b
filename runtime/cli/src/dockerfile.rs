//! What an operator's Dockerfile does that changes the meaning of its roles: settings, and files that it moves.

use std::path::Path;

use rolecall_engine::{Settings, normalize_path};
use tempfile::TempDir;

/// Where an image has the project.
pub const IMAGE_HOME: &str = "/opt/ansible";
/// Where the SDK's layouts, new and old, keep it.
const PLACES: [&str; 3] = ["Dockerfile", "Containerfile", "build/Dockerfile"];

/// The Dockerfile of the working folder, without its comments. It is empty if there is none.
pub struct Dockerfile(Vec<String>);

impl Dockerfile {
    /// Reads it.
    pub fn find() -> Self {
        let text = PLACES.iter().find_map(|path| std::fs::read_to_string(path).ok()).unwrap_or_default();
        Self(text.lines().map(str::trim).filter(|line| !line.starts_with('#')).map(str::to_owned).collect())
    }

    /// Turns on the Jinja extensions, native types and merging that it sets, with `ENV` or in an `ansible.cfg`.
    pub fn add_settings(&self, settings: &mut Settings) {
        let sets = |key: &str, values: &[&str]| {
            let lines = self.0.iter().map(|line| line.to_lowercase());
            let mut rests = lines.filter_map(|line| Some(line.split_once(key)?.1.replace(['=', '"', '\'', ','], " ")));
            rests.any(|rest| {
                rest.split_whitespace()
                    .take_while(|word| !word.starts_with("ansible_"))
                    .any(|word| values.contains(&word))
            })
        };
        settings.template.do_statement |= sets("jinja2_extensions", &["jinja2.ext.do"]);
        settings.template.loop_controls |= sets("jinja2_extensions", &["jinja2.ext.loopcontrols"]);
        settings.template.native_types |= sets("jinja2_native", &["true", "yes", "1"]);
        settings.merge_hashes |= sets("hash_behaviour", &["merge"]);
    }

    /// A folder with links to the project's files, each where a `COPY` puts it in the image's home.
    pub fn lay_out_home(&self) -> std::io::Result<TempDir> {
        let home = TempDir::new()?;
        for line in &self.0 {
            let words: Vec<&str> = line.split_whitespace().filter(|word| !word.starts_with("--ch")).collect();
            let ["COPY" | "ADD", sources @ .., destination] = &words[..] else { continue };
            let inside = ["${HOME}", "$HOME", IMAGE_HOME].iter().find_map(|prefix| destination.strip_prefix(prefix));
            let Some(inside) = inside.filter(|path| !path.contains("..")) else { continue };
            let target = home.path().join(inside.trim_start_matches('/'));
            for source in sources.iter().map(|source| normalize_path(Path::new(source))) {
                for file in walkdir::WalkDir::new(&source).follow_links(true).into_iter().flatten() {
                    let link = match file.path().strip_prefix(&source) {
                        _ if file.file_type().is_dir() => continue,
                        Ok(below) if file.depth() > 0 => target.join(below),
                        _ if inside.is_empty() || inside.ends_with('/') => target.join(file.file_name()),
                        _ => target.clone(),
                    };
                    std::fs::create_dir_all(link.parent().unwrap_or(&target))?;
                    // A later copy replaces an earlier one.
                    drop(std::fs::remove_file(&link));
                    std::os::unix::fs::symlink(file.path(), link)?;
                }
            }
        }
        Ok(home)
    }
}
