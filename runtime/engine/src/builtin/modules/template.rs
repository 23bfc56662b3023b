//! `template`.

use rolecall_template::objects::Bytes;
use rolecall_template::{Conversion, Origin, SyntaxOptions, map};

use super::copy::{Copier, spec};
use crate::builtin::disk::{Content, DiskPath};
use crate::builtin::support::fail;
use crate::{Args, Context, Module, ModuleResult, Param, module};

pub(super) fn template() -> impl Module {
    let delimiters = ["variable", "block", "comment"]
        .into_iter()
        .flat_map(|kind| ["start", "end"].map(|side| Param::str(&format!("{kind}_{side}_string"))));
    let params = [
        Param::bool("trim_blocks"),
        Param::bool("lstrip_blocks"),
        Param::str("newline_sequence"),
        Param::str("output_encoding"),
        Param::str("state"),
    ];
    module(spec(delimiters.chain(params)), run)
}

/// The delimiters and whitespace rules among the arguments of the `template` module or lookup.
pub(crate) fn syntax_options(args: &Args) -> SyntaxOptions {
    let text = |name| args.str(name).map(str::to_owned);
    SyntaxOptions {
        variable_start: text("variable_start_string"),
        variable_end: text("variable_end_string"),
        block_start: text("block_start_string"),
        block_end: text("block_end_string"),
        comment_start: text("comment_start_string"),
        comment_end: text("comment_end_string"),
        trim_blocks: args.bool("trim_blocks"),
        lstrip_blocks: args.bool("lstrip_blocks"),
        newline_sequence: text("newline_sequence").map(|text| text.replace("\\n", "\n").replace("\\r", "\r")),
    }
}

fn run(args: &Args, context: &Context<'_>) -> ModuleResult {
    let syntax = syntax_options(args);
    if args.get("state").is_some() {
        return fail("'state' cannot be specified on a template");
    }
    let (Some(name), Some(dest)) = (args.str("src"), args.get("dest")) else {
        return fail("src and dest are required");
    };
    if !matches!(syntax.newline_sequence.as_deref(), None | Some("\n" | "\r" | "\r\n")) {
        return fail("newline_sequence needs to be one of: \n, \r or \r\n");
    }
    let source = DiskPath::absolute(context.find_file("templates", name)?);
    let rendered = context.render_template(
        name,
        &map! { "template_destpath" => dest.marked(Origin::Data) },
        &syntax,
        Conversion::Text,
    )?;
    let text = if rendered.is_none() { "".into() } else { rendered.to_text() };
    let encoding = args.str("output_encoding").filter(|name| !name.is_empty()).unwrap_or("utf-8");
    let content = Content::Bytes(Bytes::encode(&text, encoding)?.0);
    Copier::new(args, context)?.file_into(&DiskPath::of(args, "dest", context), &source, &content)
}
