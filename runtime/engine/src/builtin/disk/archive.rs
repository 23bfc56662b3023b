//! Reads tar and zip archives as one kind of thing: a run of members.

use std::io::{self, BufReader, Read};
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use super::{Content, mode};
use crate::builtin::support::{OrFail, Step, fail};

const UNREADABLE: &str = "cannot read the archive";
/// Linux allows no longer target of a link.
const MAX_LINK_BYTES: u64 = 4096;

/// The formats, told apart by their first bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Format {
    Zip,
    Tar,
    Gzip,
    Bzip2,
    Xz,
    Zstd,
}

/// What a member is.
pub(crate) enum Kind {
    File,
    Folder,
    Pipe,
    SymbolicLink(PathBuf),
    /// Another name for the member of this name.
    HardLink(PathBuf),
}

/// One entry of an archive.
pub(crate) struct Member {
    pub(crate) name: String,
    pub(crate) kind: Kind,
    pub(crate) mode: Option<u32>,
    /// Seconds since 1970.
    pub(crate) modified: i64,
    pub(crate) size: u64,
}

impl Member {
    pub(crate) fn time(&self) -> SystemTime {
        let age = Duration::from_secs(self.modified.max(0).unsigned_abs());
        SystemTime::UNIX_EPOCH.checked_add(age).unwrap_or(SystemTime::UNIX_EPOCH)
    }
}

type Visit<'a> = &'a mut dyn FnMut(&Member, &mut dyn Read) -> Step<()>;

impl Format {
    pub(crate) fn of(archive: &Content) -> io::Result<Self> {
        Ok(match archive.head(6)?.as_slice() {
            [b'P', b'K', 3 | 5, ..] => Self::Zip,
            [0x1f, 0x8b, ..] => Self::Gzip,
            [b'B', b'Z', b'h', ..] => Self::Bzip2,
            b"\xfd7zXZ\0" => Self::Xz,
            [0x28, 0xb5, 0x2f, 0xfd, ..] => Self::Zstd,
            _ => Self::Tar,
        })
    }

    /// The name that Ansible's results give it.
    pub(crate) fn handler(self) -> &'static str {
        match self {
            Self::Zip => "ZipArchive",
            Self::Gzip => "TgzArchive",
            // Ansible tries plain `tar` before the other handlers, and that knows their formats by itself.
            Self::Tar | Self::Bzip2 | Self::Xz | Self::Zstd => "TarArchive",
        }
    }

    /// Shows each member and its content to `visit`, in order.
    pub(crate) fn read(self, archive: &Content, visit: Visit<'_>) -> Step<()> {
        let stream = BufReader::new(archive.open().or_fail(UNREADABLE)?);
        match self {
            Self::Zip => read_zip(stream, visit),
            Self::Tar => read_tar(Box::new(stream), visit),
            Self::Gzip => read_tar(Box::new(flate2::bufread::MultiGzDecoder::new(stream)), visit),
            Self::Bzip2 => read_tar(Box::new(bzip2::bufread::MultiBzDecoder::new(stream)), visit),
            Self::Xz => read_tar(Box::new(lzma_rust2::XzReader::new(stream, true)), visit),
            Self::Zstd => {
                read_tar(Box::new(ruzstd::decoding::StreamingDecoder::new(stream).or_fail(UNREADABLE)?), visit)
            }
        }
    }
}

fn read_tar(stream: Box<dyn Read + '_>, visit: Visit<'_>) -> Step<()> {
    for entry in tar::Archive::new(stream).entries().or_fail(UNREADABLE)? {
        let mut entry = entry.or_fail(UNREADABLE)?;
        let name = String::from_utf8_lossy(&entry.path_bytes()).into_owned();
        let link = entry.link_name().or_fail(UNREADABLE)?.unwrap_or_default().into_owned();
        let kind = match entry.header().entry_type() {
            tar::EntryType::Directory => Kind::Folder,
            tar::EntryType::Symlink => Kind::SymbolicLink(link),
            tar::EntryType::Link => Kind::HardLink(link),
            tar::EntryType::Fifo => Kind::Pipe,
            tar::EntryType::XGlobalHeader => continue,
            tar::EntryType::Regular | tar::EntryType::Continuous | tar::EntryType::GNUSparse => Kind::File,
            _ => return fail(format!("the archive's member {name} is a device, which is not supported")),
        };
        let modified = i64::try_from(entry.header().mtime().unwrap_or(0)).unwrap_or(0);
        visit(
            &Member {
                name,
                kind,
                mode: entry.header().mode().ok().map(|bits| bits & mode::PERMISSIONS),
                modified,
                size: entry.size(),
            },
            &mut entry,
        )?;
    }
    Ok(())
}

fn read_zip(stream: impl Read + io::Seek, visit: Visit<'_>) -> Step<()> {
    let mut archive = zip::ZipArchive::new(stream).or_fail(UNREADABLE)?;
    for index in 0..archive.len() {
        let mut entry = archive.by_index(index).or_fail(UNREADABLE)?;
        let kind = if entry.is_symlink() {
            Kind::SymbolicLink(io::read_to_string((&mut entry).take(MAX_LINK_BYTES)).or_fail(UNREADABLE)?.into())
        } else if entry.is_dir() {
            Kind::Folder
        } else {
            Kind::File
        };
        // The time of the entry itself is local, and counts in steps of two seconds.
        let exact_time = entry.extra_data_fields().find_map(|field| match field {
            zip::ExtraField::ExtendedTimestamp(times) => times.mod_time().map(i64::from),
            _ => None,
        });
        let member = Member {
            name: entry.name().or_fail(UNREADABLE)?.into_owned(),
            kind,
            size: entry.size(),
            mode: entry.unix_mode().map(|bits| bits & 0o777),
            modified: exact_time.or_else(|| local_time(entry.last_modified()?)).unwrap_or(0),
        };
        visit(&member, &mut entry)?;
    }
    Ok(())
}

fn local_time(time: zip::DateTime) -> Option<i64> {
    let [month, day, hour, minute, second] =
        [time.month(), time.day(), time.hour(), time.minute(), time.second()].map(u8::cast_signed);
    let time = jiff::civil::DateTime::new(time.year().cast_signed(), month, day, hour, minute, second, 0).ok()?;
    Some(time.to_zoned_datetime(jiff::tz::TimeZone::system()).ok()?.timestamp().as_second())
}
