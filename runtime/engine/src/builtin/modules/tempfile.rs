//! `tempfile`.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use rolecall_template::map;

use crate::builtin::disk::DiskPath;
use crate::builtin::support::{OrFail, process};
use crate::{ArgSpec, Module, Param, module};

pub(super) fn tempfile() -> impl Module {
    let spec = ArgSpec::new([
        Param::str("state").choices(&["file", "directory"]).default("file"),
        Param::path("path"),
        Param::str("prefix").default("ansible."),
        Param::str("suffix").default(""),
    ]);
    module(spec, |args, context| {
        /// As in Python's `tempfile`.
        const RANDOM_CHARACTERS: usize = 8;
        let folder =
            args.str("path").map(Into::into).or_else(|| process::variable("TMPDIR", context.task_environment()));
        let folder =
            folder.map_or_else(std::env::temp_dir, |path| crate::normalize_path(&context.base_dir().join(path)));
        let mut builder = tempfile::Builder::new();
        builder.prefix(args.str("prefix").unwrap_or_default()).suffix(args.str("suffix").unwrap_or_default());
        builder.rand_bytes(RANDOM_CHARACTERS).disable_cleanup(true);
        let made = if args.str("state") == Some("file") {
            builder.tempfile_in(&folder).map(|file| file.path().to_owned())
        } else {
            builder
                .permissions(fs::Permissions::from_mode(0o700))
                .tempdir_in(&folder)
                .map(|made| made.path().to_owned())
        };
        let path = made.or_fail(format_args!("cannot make a temporary file in {}", folder.display()))?;
        Ok(DiskPath::absolute(path).described("path", map! { "changed" => true }))
    })
}
