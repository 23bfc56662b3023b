//! The certificate authorities that the system trusts.

use std::collections::BTreeSet;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use rustls::RootCertStore;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

use crate::builtin::support::process::variable;

/// OpenSSL's folder on Debian, and those that Ansible adds. OpenShift's injected bundle is mounted at the second.
const FOLDERS: [&str; 5] = [
    "/etc/ssl/certs",
    "/etc/pki/ca-trust/extracted/pem",
    "/etc/pki/tls/certs",
    "/usr/share/ca-certificates/cacert.org",
    "/etc/ansible",
];
const ENDINGS: [&str; 3] = ["pem", "cer", "crt"];
const START: &str = "-----BEGIN CERTIFICATE-----";

/// Files, each with its inode, its size and the time of its last change.
type Stamps = BTreeSet<(PathBuf, u64, u64, i64, i64)>;

static LAST_READ: Mutex<Option<(Stamps, Arc<RootCertStore>)>> = Mutex::new(None);

/// The authorities as they are now, for a process with `environment` on top of ours. A mounted bundle gets renewed.
pub(super) fn system(environment: &[(String, String)]) -> Arc<RootCertStore> {
    let has_ending = |file: &PathBuf| file.extension().is_some_and(|own| ENDINGS.iter().any(|ending| own == *ending));
    let named_folders = variable("SSL_CERT_DIR", environment).unwrap_or_default();
    let files = FOLDERS.iter().flat_map(|folder| files_in(folder.as_ref())).filter(has_ending);
    let files = files.chain(named_folders.split(':').flat_map(|folder| files_in(folder.as_ref())));
    let stamp = |file: PathBuf| {
        let meta = file.metadata().ok().filter(|meta| meta.is_file())?;
        Some((file, meta.ino(), meta.len(), meta.ctime(), meta.ctime_nsec()))
    };
    let stamps = files.chain(variable("SSL_CERT_FILE", environment).map(PathBuf::from)).filter_map(stamp).collect();
    let mut last = LAST_READ.lock();
    if let Some((_, roots)) = last.as_ref().filter(|(known, _)| *known == stamps) {
        return roots.clone();
    }
    let roots = Arc::new(read(&stamps));
    last.insert((stamps, roots)).1.clone()
}

fn files_in(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path())
}

/// As in Ansible, a file or a certificate that cannot be read is passed over.
fn read(files: &Stamps) -> RootCertStore {
    let mut found = Vec::new();
    for bytes in files.iter().filter_map(|(file, ..)| std::fs::read(file).ok()) {
        let text = String::from_utf8_lossy(&bytes);
        let sections = text.match_indices(START).map(|(start, _)| &text.as_bytes()[start..]);
        found.extend(sections.filter_map(|section| CertificateDer::from_pem_slice(section).ok()));
    }
    found.sort_unstable_by(|one, other| one.as_ref().cmp(other.as_ref()));
    found.dedup();
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(found);
    roots
}
