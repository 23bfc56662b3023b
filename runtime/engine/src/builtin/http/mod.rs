//! HTTP as Ansible's `open_url` speaks it: redirects, challenges and cookies on top of single exchanges.
//!
//! `uri`, `get_url`, `unarchive` and the `url` lookup give their arguments the same names, and [`send`] reads them.

mod address;
mod auth;
mod authorities;
pub(super) mod body;
mod connection;
mod response;
mod tls;
mod transport;

use rolecall_template::{Map, Result, Value};

pub(super) use address::file_name;
pub use connection::http_agent;
pub(super) use response::Response;
pub use tls::{Pem, TlsOptions};

use super::support::refuse_options;
use crate::{Args, Context, Param, ParamType};

/// Python follows no more.
const MAX_REDIRECTS: usize = 10;

/// The options that all HTTP plugins take, apart from the credentials, whose names differ.
pub(super) fn params() -> [Param; 12] {
    [
        Param::dict("headers"),
        Param::bool("force"),
        Param::bool("force_basic_auth"),
        Param::bool("validate_certs"),
        Param::bool("use_proxy"),
        Param::bool("use_netrc"),
        Param::bool("use_gssapi"),
        Param::str("http_agent"),
        Param::path("client_cert"),
        Param::path("client_key"),
        Param::list("ciphers"),
        Param::list("unredirected_headers").elements(ParamType::Str),
    ]
}

/// The `follow_redirects` option.
pub(super) fn redirects_param(default: &str) -> Param {
    Param::str("follow_redirects").choices(&["all", "no", "none", "safe", "urllib2", "yes"]).default(default)
}

/// What is asked for.
#[derive(Clone)]
pub(super) struct Request {
    pub(super) method: String,
    pub(super) url: String,
    pub(super) body: Option<Vec<u8>>,
    /// Names are in lower case.
    headers: Map,
}

impl Request {
    /// A GET with the headers that `args` ask for.
    pub(super) fn new(url: &str, args: &Args) -> Self {
        let given = args.map("headers").into_iter().flatten();
        let headers = given.map(|(name, value)| (name.to_string().to_lowercase(), value.to_text())).collect();
        let mut request = Self { method: "GET".into(), url: url.trim().into(), body: None, headers };
        request.suggest_header("user-agent", args.str("http_agent").unwrap_or("ansible-httpget"));
        request.suggest_header("accept-encoding", "identity");
        request.suggest_header("connection", "close");
        if args.flag("force") {
            request.suggest_header("cache-control", "no-cache");
        }
        request
    }

    /// Sets a header unless the task has.
    pub(super) fn suggest_header(&mut self, name: &str, value: &str) {
        if !self.headers.contains(name) {
            self.set_header(name, value);
        }
    }

    pub(super) fn set_header(&mut self, name: &str, value: &str) {
        self.headers.insert(name, value);
    }

    /// Asks for the content only if it is newer than `file`.
    pub(super) fn only_if_newer_than(&mut self, file: &std::path::Path) {
        let modified = file.metadata().and_then(|found| found.modified()).ok().filter(|_| file.is_file());
        if let Some(time) = modified.and_then(|time| jiff::Timestamp::try_from(time).ok()) {
            self.suggest_header("if-modified-since", &time.strftime("%a, %d %b %Y %H:%M:%S GMT").to_string());
        }
    }

    /// Whether `follow_redirects` lets this request follow `status`.
    fn follows(&self, status: i64, args: &Args) -> bool {
        let is_safe = matches!(self.method.as_str(), "GET" | "HEAD");
        matches!(status, 301..=303 | 307 | 308)
            && match args.str("follow_redirects").unwrap_or("urllib2") {
                "all" | "yes" => true,
                "safe" => is_safe,
                "urllib2" => is_safe || (self.method == "POST" && status <= 303),
                _ => false,
            }
    }

    fn redirect(&mut self, status: i64, url: String, args: &Args) {
        self.url = url;
        let mut dropped: Vec<String> = args.strings("unredirected_headers").map(str::to_lowercase).collect();
        if status <= 303 {
            self.body = None;
            dropped.extend(["content-length", "content-type", "transfer-encoding"].map(Into::into));
            if self.method == "POST" || (status != 301 && self.method != "HEAD") {
                self.method = "GET".into();
            }
        }
        dropped.iter().for_each(|name| drop(self.headers.remove(name)));
    }
}

/// Makes the request. Getting no answer is a [`Response`] too; the errors are bad options and the run's end.
pub(super) fn send(mut request: Request, args: &Args, context: &Context<'_>) -> Result<Response> {
    refuse_options(args, &["ciphers", "use_gssapi"])?;
    if let Some(path) = request.url.strip_prefix("file://") {
        return Ok(Response::of_file(&request.url, &address::decode(path.trim_start_matches("localhost")), context));
    }
    let credentials = auth::prepare(&mut request, args, context);
    let home = address::origin(&request.url);
    // For each origin, the cookies that it has set.
    let mut jar = Map::new();
    let mut redirects = 0;
    loop {
        let origin = address::origin(&request.url);
        let mut attempt = request.clone();
        if let Some(cookies) = jar.get(&origin).and_then(Value::as_map).filter(|cookies| !cookies.is_empty()) {
            attempt.suggest_header("cookie", &response::cookie_line(cookies));
        }
        let mut response = connection::exchange(&attempt, args, context)?;
        if response.status == 401
            && let Some(credentials) = credentials.as_ref().filter(|_| origin == home)
            && let Some(answer) =
                response.header("www-authenticate").and_then(|challenge| credentials.answer(challenge, &request))
        {
            attempt.set_header("authorization", &answer);
            response = connection::exchange(&attempt, args, context)?;
        }
        jar.child_mut(&origin).update(&response.cookies);
        let next = response.header("location").map(|location| address::join(&request.url, location));
        match next.filter(|url| {
            url.starts_with("http") && redirects < MAX_REDIRECTS && request.follows(response.status, args)
        }) {
            Some(url) => request.redirect(response.status, url, args),
            None => {
                jar.values().filter_map(Value::as_map).for_each(|cookies| response.cookies.update(cookies));
                response.redirected = redirects > 0;
                return Ok(response);
            }
        }
        redirects += 1;
    }
}
