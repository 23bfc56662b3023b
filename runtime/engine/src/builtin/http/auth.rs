//! Credentials: where they come from, and the Basic and Digest schemes.

use std::collections::HashMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use rolecall_template::digest;
use ureq::http::Uri;

use super::{Request, address};
use crate::builtin::support::process;
use crate::builtin::support::text::split_words;
use crate::{Args, Context, expand_path};

pub(super) struct Credentials {
    pub(super) user: String,
    pub(super) password: String,
}

/// Adds the credentials that go out unasked, and gives those that wait for a challenge.
pub(super) fn prepare(request: &mut Request, args: &Args, context: &Context<'_>) -> Option<Credentials> {
    let in_url = address::take_credentials(&mut request.url);
    let given = args.str("url_username").filter(|user| !user.is_empty());
    let given = given.map(|user| (user.to_owned(), args.str("url_password").unwrap_or_default().to_owned()));
    let credentials = given.or(in_url).map(|(user, password)| Credentials { user, password });
    let unasked = match &credentials {
        Some(credentials) => args.flag("force_basic_auth").then(|| credentials.basic()),
        None if args.bool("use_netrc") == Some(false) => None,
        None => from_netrc(&request.url, context).map(|credentials| credentials.basic()),
    };
    if let Some(header) = &unasked {
        request.set_header("authorization", header);
    }
    let token = request.headers.get_str("authorization").and_then(|header| header.rsplit(' ').next());
    for secret in token.into_iter().chain(credentials.as_ref().map(|credentials| credentials.password.as_str())) {
        context.secrets().add(&secret.into());
    }
    credentials.filter(|_| unasked.is_none())
}

fn from_netrc(url: &str, context: &Context<'_>) -> Option<Credentials> {
    let path =
        expand_path(&process::variable("NETRC", context.task_environment()).unwrap_or_else(|| "~/.netrc".into()));
    let text = std::fs::read_to_string(path).ok()?;
    let words: Vec<String> =
        text.lines().filter(|line| !line.trim_start().starts_with('#')).flat_map(split_words).flatten().collect();
    let host = url.parse::<Uri>().ok()?.host()?.to_owned();
    let own = words.windows(2).position(|pair| pair[0] == "machine" && pair[1] == host).map(|at| at + 2);
    let start = own.or_else(|| words.iter().position(|word| word == "default").map(|at| at + 1))?;
    let entry = words[start..].as_chunks().0.iter().take_while(|[key, _]| key != "machine" && key != "default");
    let field = |name: &str| entry.clone().find(|[key, _]| key == name).map(|[_, value]| value.clone());
    Some(Credentials { user: field("login")?, password: field("password")? })
}

impl Credentials {
    pub(super) fn basic(&self) -> String {
        format!("Basic {}", STANDARD.encode(format!("{}:{}", self.user, self.password)))
    }

    /// The `Authorization` header for a `WWW-Authenticate` one.
    pub(super) fn answer(&self, challenge: &str, request: &Request) -> Option<String> {
        let lower = challenge.to_ascii_lowercase();
        if lower.split(',').any(|offer| offer.split_whitespace().next() == Some("basic")) {
            return Some(self.basic());
        }
        self.digest(&challenge_fields(&challenge[lower.find("digest ")? + "digest ".len()..]), request)
    }

    /// RFC 7616.
    fn digest(&self, fields: &HashMap<&str, &str>, request: &Request) -> Option<String> {
        let (Self { user, password }, realm, nonce) = (self, fields.get("realm")?, fields.get("nonce")?);
        let algorithm = fields.get("algorithm").unwrap_or(&"MD5");
        let hash = |text: String| digest::of_reader(algorithm, text.as_bytes()).ok();
        let uri = request.url.parse::<Uri>().ok()?.path_and_query()?.to_string();
        let (secret, action) =
            (hash(format!("{user}:{realm}:{password}"))?, hash(format!("{}:{uri}", request.method))?);
        let mut header = format!(
            r#"Digest username="{user}", realm="{realm}", nonce="{nonce}", uri="{uri}", algorithm={algorithm}"#
        );
        let mut protection = String::new();
        if fields.contains_key("qop") {
            let own_nonce = format!("{:016x}", rand::random::<u64>());
            protection = format!("00000001:{own_nonce}:auth:");
            header += &format!(r#", qop=auth, nc=00000001, cnonce="{own_nonce}""#);
        }
        header.extend(fields.get("opaque").map(|opaque| format!(r#", opaque="{opaque}""#)));
        Some(format!(r#"{header}, response="{}""#, hash(format!("{secret}:{nonce}:{protection}{action}"))?))
    }
}

/// Reads `a="x, y", b=z`.
fn challenge_fields(mut text: &str) -> HashMap<&str, &str> {
    let mut fields = HashMap::new();
    while let Some((name, rest)) = text.split_once('=') {
        let split = rest.strip_prefix('"').map_or_else(|| rest.split_once(','), |quoted| quoted.split_once('"'));
        let (value, tail) = split.unwrap_or((rest, ""));
        fields.entry(name.trim_matches([',', ' '])).or_insert(value);
        text = tail;
    }
    fields
}
