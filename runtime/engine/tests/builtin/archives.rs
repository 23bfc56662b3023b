//! `unarchive` on the formats that need more than `tar` to make, and on archives that point outside.

use std::io::{Cursor, Read, Write};

use crate::play::Play;

/// An archive of files that hold their own name, of folders and of symbolic links.
pub fn tar(members: &[(&str, Option<&str>)]) -> Vec<u8> {
    let mut archive = tar::Builder::new(Vec::new());
    for (name, link) in members {
        let mut header = tar::Header::new_gnu();
        // The builder's own setter refuses `..`.
        header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
        header.set_mode(0o644);
        let content = if link.is_some() || name.ends_with('/') { "" } else { name };
        if name.ends_with('/') {
            header.set_entry_type(tar::EntryType::Directory);
        }
        header.set_size(content.len() as u64);
        if let Some(link) = link {
            header.set_entry_type(tar::EntryType::Symlink);
            header.set_link_name(link).unwrap();
        }
        header.set_cksum();
        archive.append(&header, content.as_bytes()).unwrap();
    }
    archive.into_inner().unwrap()
}

#[test]
fn each_format_is_unpacked_once() {
    let plain = tar(&[("a/b", None)]);
    let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
    zip.start_file("a/b", zip::write::SimpleFileOptions::default()).unwrap();
    zip.write_all(b"a/b").unwrap();
    let mut bzip2 = Vec::new();
    bzip2::read::BzEncoder::new(plain.as_slice(), bzip2::Compression::fast()).read_to_end(&mut bzip2).unwrap();
    let zstd = ruzstd::encoding::compress_to_vec(plain.as_slice(), ruzstd::encoding::CompressionLevel::Fastest);
    let xz = hex::decode(XZ).unwrap();
    for archive in [zip.finish().unwrap().into_inner(), bzip2, zstd, xz] {
        let play = Play::new();
        play.write("archive", archive);
        play.succeeds(
            "
    - {unarchive: {src: archive, dest: .}, register: first}
    - {unarchive: {src: archive, dest: .}, register: second}
    - assert: {that: first is changed and second is not changed}
",
        );
        assert_eq!(play.read("a/b"), "a/b");
    }
}

/// A tar archive of `a/b`, packed by `xz`.
const XZ: &str = "\
    fd377a585a000004e6d6b4460200210116000000742fe5a3e027ff00575d00308bc8400e502708fce705be6f7955d659dd61d0d005a5\
    fe683b3466ad9701a0e33938324e86ec58c7bada27c590f301a4f3a113a99ff989257d3074fd72939cd25089c871ad5c1589fa33ecf2\
    adec5cb7f02152d12e000000473e8ec2b0fcc4de000173805000000082140834b1c467fb020000000004595a";

#[test]
fn nothing_is_unpacked_outside_of_dest() {
    let play = Play::new();
    std::fs::create_dir(play.path("dest")).unwrap();
    let unpack = "    - unarchive: {src: archive, dest: dest}";
    play.write("archive", tar(&[("../escaped", None)]));
    play.fails(unpack, "outside of dest");
    play.write("archive", tar(&[("up", Some(".."))]));
    play.succeeds(unpack);
    play.write("archive", tar(&[("up/escaped", None)]));
    play.fails(unpack, "outside of dest");
    assert!(!play.path("escaped").exists());
}

#[test]
fn a_transform_reaches_nothing_outside_of_dest() {
    let play = Play::new();
    ["dest", "outside"].iter().for_each(|folder| std::fs::create_dir(play.path(folder)).unwrap());
    let permissions = || play.path("outside").metadata().unwrap().permissions();
    let before = permissions();
    let unpack =
        |script| format!("    - unarchive: {{src: archive, dest: dest, extra_opts: [--transform, '{script}']}}");
    play.write("archive", tar(&[("old/", None), ("new", Some("../outside"))]));
    play.fails(&unpack("s|^|../outside/|"), "outside of dest");
    play.fails(&unpack("s/old/new/"), "outside of dest");
    assert_eq!(permissions(), before);
    assert_eq!(play.path("outside").read_dir().unwrap().count(), 0);
}

#[test]
fn options_that_cannot_be_honoured_are_refused() {
    let play = Play::new();
    play.write("archive", tar(&[("a", None)]));
    play.fails(
        "    - unarchive: {src: archive, dest: ., extra_opts: [--to-command, cat]}",
        "'--to-command' in extra_opts",
    );
    play.fails("    - unarchive: {src: archive, dest: ., attributes: +i}", "'attributes' is not supported");
    assert!(!play.path("a").exists());
}
