//! The body formats of `uri`.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use rolecall_template::objects::Bytes;
use rolecall_template::{Error, Result, Value, json};

use super::Request;
use crate::{Args, Context};

const FORM: &str = "application/x-www-form-urlencoded";
const BINARY: &str = "application/octet-stream";
/// The width of MIME's base64 lines, in the bytes that they hold.
const BYTES_PER_LINE: usize = 57;
const MEDIA_TYPES: [(&str, &str); 10] = [
    (".json", "application/json"),
    (".txt", "text/plain"),
    (".html", "text/html"),
    (".xml", "text/xml"),
    (".csv", "text/csv"),
    (".zip", "application/zip"),
    (".tar", "application/x-tar"),
    (".pdf", "application/pdf"),
    (".png", "image/png"),
    (".jpg", "image/jpeg"),
];

/// Gives `request` the body in `body` and `body_format`, or `file` in its place.
pub(crate) fn attach(request: &mut Request, file: Option<Vec<u8>>, args: &Args, context: &Context<'_>) -> Result<()> {
    let body = args.get("body").unwrap_or(&Value::None);
    let format = args.str("body_format").unwrap_or_default();
    request.body = match (format, body) {
        _ if file.is_some() => file,
        ("form-multipart", _) => Some(multipart(request, body, args, context)?),
        (_, Value::Text(text)) => Some(Bytes::from_text(text).0),
        ("json", _) => Some(json::dump(body)?.into()),
        (_, Value::None) => None,
        ("form-urlencoded", _) => Some(form(body)?.into()),
        _ => {
            return Err(Error::evaluation(format!(
                "a body of type {} needs a body_format such as json",
                body.type_name()
            )));
        }
    };
    if request.body.is_some() || format == "form-urlencoded" {
        request.suggest_header("content-type", if format == "json" { "application/json" } else { FORM });
    }
    Ok(())
}

fn form(body: &Value) -> Result<String> {
    const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'_').remove(b'.').remove(b'-').remove(b'~').remove(b' ');
    let escape = |value: &Value| utf8_percent_encode(&value.to_text(), ESCAPED).to_string().replace(' ', "+");
    let pairs: Option<Vec<(&Value, &Value)>> = match body {
        Value::Map(fields) => Some(fields.iter().collect()),

        _ => body.as_list().and_then(|pairs| {
            pairs.iter().map(|pair| pair.as_list()?.as_array().map(|[name, value]| (name, value))).collect()
        }),
    };
    let mut fields = Vec::new();
    for (name, values) in pairs
        .ok_or_else(|| Error::evaluation("failed to parse body as form_urlencoded: it must be a mapping or pairs"))?
    {
        let values = values.as_list().map_or(std::slice::from_ref(values), |values| values);
        fields.extend(
            values.iter().filter(|value| !value.is_none()).map(|value| format!("{}={}", escape(name), escape(value))),
        );
    }
    Ok(fields.join("&"))
}

fn multipart(request: &mut Request, body: &Value, args: &Args, context: &Context<'_>) -> Result<Vec<u8>> {
    let refuse = |cause: &str| Error::evaluation(format!("failed to parse body as form-multipart: {cause}"));
    let mut fields: Vec<_> = body.as_map().ok_or_else(|| refuse("it must be a mapping"))?.iter().collect();
    fields.sort_by_key(|(name, _)| name.to_text());
    let boundary = format!("==============={:032x}==", rand::random::<u128>());
    let quoted = |text: &str| text.replace('\\', r"\\").replace('"', "\\\"").replace(['\r', '\n'], " ");
    let mut text = String::new();
    for (name, field) in fields {
        let path = field.str_at(&["filename"]).filter(|path| !path.is_empty());
        let guess = MEDIA_TYPES
            .iter()
            .find(|(ending, _)| path.is_some_and(|path| path.ends_with(ending)))
            .map(|(_, kind)| *kind);
        let kind = field.as_str().map(|_| "text/plain").or(field.str_at(&["mime_type"])).or(guess).unwrap_or(BINARY);
        text += &format!(
            "--{boundary}\r\nContent-Type: {kind}\r\nContent-Disposition: form-data; name=\"{}\"",
            quoted(&name.to_text())
        );
        text.extend(
            path.and_then(|path| path.rsplit('/').next()).map(|name| format!("; filename=\"{}\"", quoted(name))),
        );
        match (
            field.as_text().cloned().or(field.get("content").filter(|content| content.is_truthy()).map(Value::to_text)),
            path,
        ) {
            (Some(content), _) => text += &format!("\r\n\r\n{content}\r\n"),
            (None, Some(path)) => {
                let path = if args.flag("remote_src") {
                    context.base_dir().join(path)
                } else {
                    context.find_file("files", path)?
                };
                text += "\r\nContent-Transfer-Encoding: base64\r\n\r\n";
                text.extend(
                    context.read_bytes(&path)?.chunks(BYTES_PER_LINE).map(|line| STANDARD.encode(line) + "\r\n"),
                );
                text += "\r\n";
            }
            (None, None) => {
                return Err(refuse(&format!("'{name}' must be a string, or a mapping with filename or content")));
            }
        }
    }
    request.set_header("content-type", &format!("multipart/form-data; boundary=\"{boundary}\""));
    Ok(format!("{text}--{boundary}--\r\n").into())
}
