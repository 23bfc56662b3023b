//! `url`.

use rolecall_template::{Error, Map, Result, Value, split_lines};

use super::{read_options, text_of};
use crate::builtin::http::{self, Request};
use crate::{Context, Param};

pub(super) fn url(terms: &[Value], options: &Map, context: &Context<'_>) -> Result<Vec<Value>> {
    let own = [
        Param::bool("split_lines").default(true),
        Param::str("url_username").aliases(&["username"]),
        Param::str("url_password").aliases(&["password"]),
        Param::float("timeout"),
        Param::path("ca_path"),
        Param::path("unix_socket"),
        http::redirects_param("urllib2"),
    ];
    let options = read_options(http::params().into_iter().chain(own), options)?;
    let mut found = Vec::new();
    for term in terms {
        let response = http::send(Request::new(text_of(term)?, &options), &options, context)?;
        let shown = response.url.clone();
        let bytes = response
            .successful()
            .map_err(|cause| Error::lookup(format!("Failed lookup url for {shown} : {cause}")))?
            .bytes()?;
        let text = String::from_utf8_lossy(&bytes);
        if options.flag("split_lines") {
            found.extend(split_lines(&text).map(Value::from));
        } else {
            found.push(Value::from(&*text));
        }
    }
    Ok(found)
}
