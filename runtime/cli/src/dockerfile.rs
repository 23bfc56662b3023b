//! What an operator's Dockerfile does that changes the meaning of its roles: settings, and files that it moves.

use std::path::Path;

use parse_dockerfile::{AddInstruction, Command, CopyInstruction, Instruction, Source};
use rolecall_engine::{Settings, normalize_path};
use tempfile::TempDir;

/// Where an image has the project.
pub const IMAGE_HOME: &str = "/opt/ansible";
/// Where the SDK's layouts, new and old, keep it.
const PLACES: [&str; 3] = ["Dockerfile", "Containerfile", "build/Dockerfile"];

/// The Dockerfile of the working folder. It is empty if there is none.
#[derive(Default)]
pub struct Dockerfile {
    source: String,
    /// The text that may hold a setting: that of each `ENV` and `RUN`, and of files written in place.
    texts: Vec<String>,
    /// Each path of the project that is copied, with its destination.
    copies: Vec<(String, String)>,
}

impl Dockerfile {
    /// Reads it.
    pub fn find() -> Self {
        Self::parse(&PLACES.iter().find_map(|path| std::fs::read_to_string(path).ok()).unwrap_or_default())
    }

    /// A line that is no instruction counts as text: the parser knows `RUN <<END`, but not `RUN cat <<END`.
    fn parse(mut text: &str) -> Self {
        let mut own = Self { source: text.to_owned(), ..Self::default() };
        // It reads no instruction outside a stage.
        while let Err(error) = own.read(&format!("FROM scratch\n{text}")) {
            let number = error.line().max(2) - 1;
            let mut lines = text.splitn(number + 1, '\n').skip(number - 1);
            own.texts.extend(lines.next().map(str::to_owned));
            let Some(rest) = lines.next() else { break };
            text = rest;
        }
        own
    }

    fn read(&mut self, text: &str) -> Result<(), parse_dockerfile::Error> {
        for instruction in parse_dockerfile::parse_iter(text)? {
            match instruction? {
                Instruction::Env(env) => self.texts.push(env.arguments.value.into()),
                Instruction::Run(run) => {
                    self.texts.extend(run.here_docs.into_iter().map(|document| document.value.into()));
                    match run.arguments {
                        Command::Shell(line) => self.texts.push(line.value.into()),
                        Command::Exec(words) => {
                            self.texts.extend(words.value.into_iter().map(|word| word.value.into()))
                        }
                        _ => {}
                    }
                }
                Instruction::Add(AddInstruction { options, src, dest, .. })
                | Instruction::Copy(CopyInstruction { options, src, dest, .. })
                    if !options.iter().any(|option| option.name.value == "from") =>
                {
                    for source in src {
                        match source {
                            Source::Path(path) => self.copies.push((path.value.into(), dest.value.to_string())),
                            Source::HereDoc(document) => self.texts.push(document.value.into()),
                            _ => {}
                        }
                    }
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// Whether the project has one.
    pub fn exists(&self) -> bool {
        !self.source.is_empty()
    }

    /// Whether it has `name` as a word, or the usual name of a script that installs it.
    pub fn names_program(&self, name: &str) -> bool {
        let lines = self.source.lines().filter(|line| !line.trim_start().starts_with('#'));
        let mut words =
            lines.flat_map(|line| line.split(|letter: char| !letter.is_alphanumeric() && !"-_".contains(letter)));
        words.any(|word| {
            let bare = word.trim_start_matches("get").trim_start_matches("install");
            bare.trim_matches(|letter: char| !letter.is_alphabetic()) == name
        })
    }

    /// Turns on the Jinja extensions, native types and merging that it sets, with `ENV` or in an `ansible.cfg`.
    pub fn add_settings(&self, settings: &mut Settings) {
        let sets = |key: &str, values: &[&str]| {
            let lines = self.texts.iter().flat_map(|text| text.lines());
            let lines = lines.filter(|line| !line.trim_start().starts_with('#')).map(str::to_lowercase);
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
        for (source, destination) in &self.copies {
            let inside = ["${HOME}", "$HOME", IMAGE_HOME].iter().find_map(|prefix| destination.strip_prefix(prefix));
            let Some(inside) = inside.filter(|path| !path.contains("..")) else { continue };
            let target = home.path().join(inside.trim_start_matches('/'));
            let source = normalize_path(Path::new(source));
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
        Ok(home)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_form_of_an_instruction_is_read() {
        let text = "FROM base\ncopy --chown=1001 \\\n  a b ${HOME}/roles/\nADD [\"c d\", \"/e\"]\nCOPY --from=other f /f\n\
                    # ENV ANSIBLE_JINJA2_NATIVE=true\nRUN cat <<END >ansible.cfg\nhash_behaviour = merge\nEND\nCOPY g h";
        let (dockerfile, mut settings) = (Dockerfile::parse(text), Settings::default());
        let copies: Vec<_> = dockerfile.copies.iter().map(|(from, to)| format!("{from} > {to}")).collect();
        assert_eq!(copies, ["a > ${HOME}/roles/", "b > ${HOME}/roles/", "c d > /e", "g > h"]);
        dockerfile.add_settings(&mut settings);
        assert!(settings.merge_hashes && !settings.template.native_types);
    }
}
