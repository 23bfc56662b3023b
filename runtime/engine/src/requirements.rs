//! Which release of kubernetes.core a project asks for. The native modules follow it where releases differ.

use std::fmt;
use std::path::{Path, PathBuf};

use rolecall_template::{Origin, Value, yaml};

use crate::model::listed;

/// The last release of each minor version, oldest first, which is all that a range can come to.
const LAST_PATCHES: [[u32; 3]; 22] = [
    [1, 2, 1],
    [2, 0, 2],
    [2, 1, 1],
    [2, 2, 3],
    [2, 3, 2],
    [2, 4, 2],
    [3, 0, 1],
    [3, 1, 0],
    [3, 2, 0],
    [3, 3, 1],
    [4, 0, 0],
    [5, 0, 0],
    [5, 1, 0],
    [5, 2, 0],
    [5, 3, 0],
    [5, 4, 4],
    [6, 0, 0],
    [6, 1, 0],
    [6, 2, 0],
    [6, 3, 0],
    [6, 4, 0],
    [6, 5, 0],
];
/// The one native collection whose repository is not named after it.
const SDK_REPOSITORY: &str = "operator-sdk-ansible-util";
/// Where a project lists the collections and roles that it needs.
pub const REQUIREMENTS_FILES: [&str; 3] = ["requirements.yml", "requirements.yaml", "collections/requirements.yml"];

/// A release of kubernetes.core. The default is the newest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Release([u32; 3]);

impl Default for Release {
    fn default() -> Self {
        Self(LAST_PATCHES[LAST_PATCHES.len() - 1])
    }
}

impl fmt::Display for Release {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [major, minor, patch] = self.0;
        write!(f, "{major}.{minor}.{patch}")
    }
}

impl Release {
    /// The file in a folder of collections in which the slim image's `ansible-galaxy` notes what it was asked for.
    pub const NOTE: &str = "kubernetes.core.version";

    /// Reads `3.2.0`, `v3.2` or `3.2.0-dev0`.
    pub fn parse(text: &str) -> Option<Self> {
        let mut numbers = text.trim().trim_start_matches('v').split(['-', '+']).next()?.split('.').map(str::parse);
        let mut next = || numbers.next().unwrap_or(Ok(0)).ok();
        Some(Self([next()?, next()?, next()?]))
    }

    /// Whether it is that release or a later one.
    pub fn is_at_least(self, major: u32, minor: u32, patch: u32) -> bool {
        self.0 >= [major, minor, patch]
    }

    /// Whether it has a change that came in `first`, and was taken back to the older series of `backport`.
    pub fn has_change(self, first: [u32; 3], backport: [u32; 3]) -> bool {
        self.0 >= first || (self.0 >= backport && self.0[0] == backport[0])
    }

    /// The release that is installed in one of `roots`, or else that the project in `folder` requires, and the file
    /// that says so.
    pub(crate) fn pinned(roots: &[PathBuf], folder: &Path) -> Option<(Self, PathBuf)> {
        let installed = roots.iter().flat_map(|root| {
            let root = root.parent().filter(|_| root.ends_with("ansible_collections")).unwrap_or(root);
            let collection = root.join("ansible_collections/kubernetes/core");
            [collection.join("MANIFEST.json"), collection.join("galaxy.yml"), root.join(Self::NOTE)]
        });
        let mut files = installed.chain(REQUIREMENTS_FILES.map(|name| folder.join(name)));
        files.find_map(|file| Some((Self::named_in(&file)?, file)))
    }

    fn named_in(file: &Path) -> Option<Self> {
        let text = std::fs::read_to_string(file).ok()?;
        // Ansible reads none of these while it runs, so a broken one must not stop the operator.
        let content = yaml::parse(&text, Origin::Data)
            .inspect_err(|error| tracing::warn!("{} pins no kubernetes.core: {error}", file.display()))
            .ok()?;
        match content.get("collections") {
            Some(entries) => Self::required_by(&listed(entries).iter().map(Requirement::of).collect::<Vec<_>>()),
            None => {
                let version = content.get("collection_info").unwrap_or(&content).get("version");
                Self::parse(&version.unwrap_or(&content).to_text())
            }
        }
    }

    /// The release that `ansible-galaxy` would install for `requirements`, if they limit it.
    pub fn required_by(requirements: &[Requirement]) -> Option<Self> {
        let of = |name: &str| requirements.iter().find(|requirement| requirement.collection == name);
        match of("kubernetes.core") {
            Some(requirement) => requirement.release(),
            // It is the same collection up to 1.2. From 2.0 on it only redirects to the newest.
            None => of("community.kubernetes")?.release().filter(|release| !release.is_at_least(2, 0, 0)),
        }
    }
}

/// A collection that `ansible-galaxy` is asked for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Requirement {
    /// Its name, such as `kubernetes.core`.
    pub collection: String,
    /// A version, a range or a git reference; or nothing.
    pub versions: String,
    /// Whether it comes from a repository, an archive or a folder, which may hold a changed copy.
    pub has_own_source: bool,
}

impl Requirement {
    /// Reads an entry of a requirements file, or a word of a command line: a name, a git address or an archive.
    pub fn of(entry: &Value) -> Self {
        let source = ["name", "src", "source"].iter().find_map(|key| entry.get(key)).unwrap_or(entry).to_text();
        let is_address = source.contains(['/', '@']);
        let (collection, versions) = if let Some(path) = source.strip_suffix(".tar.gz") {
            let mut words = path.rsplit('/').next().unwrap_or_default().splitn(3, '-');
            (words.by_ref().take(2).collect::<Vec<_>>().join("."), words.next().unwrap_or_default())
        } else if is_address {
            let (address, reference) = source.split_once(',').unwrap_or((&source, ""));
            (collection_at(address), reference)
        } else {
            let (name, range) = source.split_at(source.find([':', '=', '<', '>', '!']).unwrap_or(source.len()));
            (name.trim().into(), range.trim_start_matches(':'))
        };
        let versions = entry.get("version").map_or_else(|| versions.into(), Value::to_string);
        Self { collection, versions, has_own_source: is_address || source.ends_with(".tar.gz") }
    }

    /// The newest release in its range, or on its stable branch. Another branch, a commit and `*` name none.
    fn release(&self) -> Option<Release> {
        if let Some(series) = self.versions.strip_prefix("stable-") {
            let series: Vec<u32> = series.split('.').map(|number| number.parse().ok()).collect::<Option<_>>()?;
            return LAST_PATCHES.into_iter().rfind(|release| release.starts_with(&series)).map(Release);
        }
        let limits = self.versions.split(',').map(|limit| {
            let number = limit.trim().trim_start_matches(['=', '<', '>', '!']);
            Some((limit.trim().strip_suffix(number)?, Release::parse(number)?))
        });
        let limits: Vec<_> = limits.collect::<Option<_>>()?;
        let is_allowed = |release: &Release| {
            limits.iter().all(|(operator, limit)| match *operator {
                "<" => release < limit,
                "<=" => release <= limit,
                ">" => release > limit,
                ">=" => release >= limit,
                "!=" => release != limit,
                _ => release == limit,
            })
        };
        let known = LAST_PATCHES.iter().flat_map(|&[major, minor, last]| (0..=last).map(move |it| [major, minor, it]));
        let named = limits.iter().map(|(_, limit)| *limit);
        known.map(Release).filter(is_allowed).max().or_else(|| named.filter(is_allowed).max())
    }
}

/// The collection that a git address or a folder is named after. What follows a `#` is a folder in the repository.
fn collection_at(address: &str) -> String {
    let address = address.to_lowercase();
    let (repository, folder) = address.split_once('#').unwrap_or((&address, ""));
    let folders: Vec<_> = folder.split('/').filter(|name| !name.is_empty()).collect();
    let repository = repository.trim_end_matches('/').trim_end_matches(".git").trim_end_matches('/');
    match (&folders[..], repository.rsplit(['/', ':']).next().unwrap_or_default()) {
        ([.., name], _) if name.contains('.') => (*name).into(),
        ([.., namespace, name], _) => format!("{namespace}.{name}"),
        ([name], _) => name.replace('-', "."),
        ([], SDK_REPOSITORY) => "operator_sdk.util".into(),
        ([], name) => name.replace('-', "."),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn required(entries: &str) -> Option<String> {
        let entries = yaml::parse(&format!("[{entries}]"), Origin::Data).unwrap();
        let requirements: Vec<_> = listed(&entries).iter().map(Requirement::of).collect();
        Release::required_by(&requirements).map(|release| release.to_string())
    }

    #[test]
    fn a_requirement_comes_to_the_newest_release_that_it_allows() {
        for (entries, release) in [
            ("{name: kubernetes.core, version: 2.3.1}", Some("2.3.1")),
            ("{name: kubernetes.core, version: '>=2.3.2'}", Some("6.5.0")),
            ("{name: kubernetes.core, version: '>=3.0.0, <6.0.0, !=5.4.4'}", Some("5.4.3")),
            ("{name: kubernetes.core, version: '==7.1.0'}", Some("7.1.0")),
            ("'kubernetes.core:<4'", Some("3.3.1")),
            ("{name: 'https://example.com/kubernetes.core.git', type: git, version: 4.0.0}", Some("4.0.0")),
            ("'git+https://example.com/kubernetes.core.git,5.1.0'", Some("5.1.0")),
            ("{name: 'git@example.com:a/kubernetes.core.git', type: git, version: stable-5}", Some("5.4.4")),
            ("'git+https://example.com/kubernetes.core.git,stable-2.3'", Some("2.3.2")),
            ("/tmp/kubernetes-core-3.2.0.tar.gz", Some("3.2.0")),
            ("{name: community.kubernetes, version: 1.2.1}", Some("1.2.1")),
            ("{name: community.kubernetes, version: 2.0.1}", None),
            ("{name: 'https://example.com/kubernetes.core.git', version: main}", None),
            ("kubernetes.core, {name: operator_sdk.util, version: 0.5.0}", None),
        ] {
            assert_eq!(required(entries).as_deref(), release, "{entries}");
        }
    }

    #[test]
    fn a_git_address_names_its_collection() {
        for (address, collection) in [
            ("git+https://example.com/a/operator-sdk-ansible-util.git,v0.5.0", "operator_sdk.util"),
            ("git@example.com:kubernetes.core.git", "kubernetes.core"),
            ("git+ssh://git@example.com:22/a/Kubernetes.Core/", "kubernetes.core"),
            ("git+file:///src/kubernetes.core/.git", "kubernetes.core"),
            ("git+https://example.com/vendor.git#/ansible_collections/kubernetes/core/,main", "kubernetes.core"),
            ("git+https://example.com/vendor.git#/copies/cloud.common", "cloud.common"),
            ("git+https://example.com/kubernetes.core.git#/acme/tools", "acme.tools"),
            ("git+https://example.com/kubernetes.core.git#/", "kubernetes.core"),
        ] {
            assert_eq!(Requirement::of(&address.into()).collection, collection, "{address}");
        }
    }

    #[test]
    fn what_is_installed_beats_what_is_required() {
        let home = tempfile::tempdir().unwrap();
        let pinned = |file: &str, text: &str| {
            let file = home.path().join(file);
            std::fs::create_dir_all(file.parent().unwrap()).unwrap();
            std::fs::write(file, text).unwrap();
            Release::pinned(&[home.path().join("root")], home.path()).map(|(release, _)| release.to_string())
        };
        assert_eq!(pinned("requirements.yml", "collections: ["), None);
        assert_eq!(pinned("requirements.yml", "collections: ['kubernetes.core:3.0.1']").unwrap(), "3.0.1");
        assert_eq!(pinned("root/kubernetes.core.version", "4.0.0\n").unwrap(), "4.0.0");
        let manifest = r#"{"collection_info": {"version": "5.3.0"}}"#;
        assert_eq!(pinned("root/ansible_collections/kubernetes/core/MANIFEST.json", manifest).unwrap(), "5.3.0");
    }

    #[test]
    fn a_backport_does_not_reach_the_releases_in_between() {
        let has_it = |text| Release::parse(text).unwrap().has_change([6, 3, 0], [5, 4, 2]);
        assert_eq!(["5.4.1", "5.4.2", "6.2.0", "6.3.0"].map(has_it), [false, true, false, true]);
    }
}
