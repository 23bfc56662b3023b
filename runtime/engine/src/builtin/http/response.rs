//! An answer, or the lack of one.

use std::io::{self, Read};
use std::path::Path;
use std::sync::{Arc, mpsc};

use rolecall_template::{Error, Map, Result, Value, map};
use tempfile::TempPath;

use super::address;
use crate::files::MAX_FILE_BYTES;
use crate::{Context, Control};

/// The status of a request that got no answer.
const NO_ANSWER: i64 = -1;

pub(crate) struct Response {
    pub(crate) status: i64,
    /// Ansible's words for the outcome, such as `OK (2 bytes)`.
    pub(crate) message: String,
    /// Where it came from in the end.
    pub(crate) url: String,
    pub(super) redirected: bool,
    pub(super) cookies: Map,
    /// Names are in lower case.
    headers: Map,
    body: Box<dyn Read>,
    control: Arc<Control>,
    /// Dropping it ends the watch on the connection.
    watch: Option<mpsc::Sender<()>>,
}

pub(super) fn cookie_line(cookies: &Map) -> String {
    cookies.iter().map(|(name, value)| format!("{name}={value}")).collect::<Vec<_>>().join("; ")
}

impl Response {
    pub(super) fn failed(url: &str, message: String, context: &Context<'_>) -> Self {
        Self {
            status: NO_ANSWER,
            message,
            url: url.into(),
            redirected: false,
            cookies: Map::new(),
            headers: Map::new(),
            body: Box::new(io::empty()),
            control: context.control().clone(),
            watch: None,
        }
    }

    pub(super) fn of_file(url: &str, path: &str, context: &Context<'_>) -> Self {
        match std::fs::File::open(path).and_then(|file| Ok((file.metadata()?.len(), file))) {
            Ok((length, file)) => {
                Self { status: 200, body: Box::new(file), ..Self::failed(url, format!("OK ({length} bytes)"), context) }
            }
            Err(cause) => Self::failed(url, super::connection::describe(&cause.into()), context),
        }
    }

    pub(super) fn received(
        url: &str,
        answer: ureq::http::Response<ureq::Body>,
        decompress: bool,
        watch: mpsc::Sender<()>,
        context: &Context<'_>,
    ) -> Self {
        let (head, body) = answer.into_parts();
        let mut response = Self {
            status: head.status.as_u16().into(),
            watch: Some(watch),
            ..Self::failed(url, String::new(), context)
        };
        for (name, value) in &head.headers {
            let value = String::from_utf8_lossy(value.as_bytes());
            if let Some((name, value)) =
                value.split(';').next().and_then(|pair| pair.split_once('=')).filter(|_| name == "set-cookie")
            {
                response.cookies.insert(name.trim(), value.trim());
            }
            let joined = response
                .header(name.as_str())
                .map_or_else(|| value.to_string(), |earlier| format!("{earlier}, {value}"));
            response.headers.insert(name.as_str(), joined);
        }
        response.message = if head.status.is_success() {
            format!("OK ({} bytes)", response.header("content-length").unwrap_or("unknown"))
        } else {
            format!("HTTP Error {}: {}", response.status, head.status.canonical_reason().unwrap_or_default())
        };
        let has_content = body.content_length() != Some(0);
        response.body = Box::new(body.into_reader());
        if decompress
            && has_content
            && response.header("content-encoding").is_some_and(|name| name.eq_ignore_ascii_case("gzip"))
        {
            response.body = Box::new(flate2::read::MultiGzDecoder::new(response.body));
        }
        response
    }

    pub(crate) fn header(&self, name: &str) -> Option<&str> {
        self.headers.get_str(name)
    }

    /// A parameter of a header, such as the `charset` of `content-type`.
    pub(crate) fn header_parameter(&self, name: &str, parameter: &str) -> Option<&str> {
        let mut pairs = self.header(name)?.split([';', ',']).filter_map(|pair| pair.split_once('='));
        pairs
            .find(|(key, _)| key.trim().eq_ignore_ascii_case(parameter))
            .map(|(_, value)| value.trim().trim_matches('"'))
    }

    pub(crate) fn is_answered(&self) -> bool {
        self.status != NO_ANSWER
    }

    fn is_success(&self) -> bool {
        (200..300).contains(&self.status)
    }

    /// Itself, or its message if it is no success.
    pub(crate) fn successful(self) -> Result<Self, String> {
        if self.is_success() { Ok(self) } else { Err(self.message) }
    }

    /// The name to keep it under in a folder.
    pub(crate) fn file_name(&self) -> String {
        let offered =
            self.header_parameter("content-disposition", "filename").and_then(|name| Path::new(name).file_name());
        offered.map_or_else(|| address::file_name(&self.url), |name| name.to_string_lossy().into())
    }

    /// The fields that `uri` gives of it.
    pub(crate) fn to_result(&self) -> Map {
        let mut result: Map =
            self.headers.iter().map(|(name, value)| (name.to_string().replace('-', "_"), value)).collect();
        // A server must not be able to decide the task's outcome or set facts with a header.
        result.edit().retain(|name, _| {
            let name = name.to_text();
            !name.starts_with("ansible_")
                && !name.starts_with('_')
                && !["failed", "skipped", "changed", "rc", "warnings"].contains(&&*name)
        });
        if let Some(location) = self.header("location") {
            result.insert("location", address::join(&self.url, location));
        }
        if self.is_success() {
            result.update(&map! { "cookies_string" => cookie_line(&self.cookies), "cookies" => self.cookies.clone() });
        }
        result.update(&map! { "redirected" => self.redirected, "url" => self.url.as_str(), "status" => self.status });
        result.with("msg", Value::from(self.message.as_str()))
    }

    fn copy_to(&mut self, sink: &mut impl io::Write, limit: u64) -> Result<u64> {
        let copied = io::copy(&mut (&mut self.body).take(limit), sink);
        // The end of the run closes the connection, which may look like the end of the body.
        self.control.check()?;
        self.watch = None;
        copied.map_err(|cause| Error::evaluation(format!("cannot read the answer from {}: {cause}", self.url)))
    }

    /// The body, up to the limit on file size.
    pub(crate) fn bytes(&mut self) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        if self.copy_to(&mut bytes, MAX_FILE_BYTES + 1)? > MAX_FILE_BYTES {
            let limit = MAX_FILE_BYTES >> 20;
            return Err(Error::limit(format!("the answer passes the size limit of {limit} MiB; save it to a file")));
        }
        Ok(bytes)
    }

    /// Streams the body to a hidden file in `folder`, which goes when the result is dropped.
    pub(crate) fn save_in(&mut self, folder: &Path) -> Result<TempPath> {
        let mut file = tempfile::NamedTempFile::new_in(folder)
            .map_err(|cause| Error::evaluation(format!("Destination {} is not writable: {cause}", folder.display())))?;
        self.copy_to(&mut file, u64::MAX)?;
        Ok(file.into_temp_path())
    }
}
