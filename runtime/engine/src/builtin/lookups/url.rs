//! `url`.

use rolecall_template::{Error, Map, Origin, Result, Value, split_lines};

use super::{read_options, text_of};
use crate::builtin::http::{self, Request};
use crate::{Context, Param};

/// The options that a variable `ansible_lookup_url_*`, or the same in capitals in the environment, can set.
const SETTINGS: [(&str, &str); 11] = [
    ("force", "force"),
    ("timeout", "timeout"),
    ("http_agent", "agent"),
    ("force_basic_auth", "force_basic_auth"),
    ("follow_redirects", "follow_redirects"),
    ("use_gssapi", "use_gssapi"),
    ("use_netrc", "use_netrc"),
    ("unix_socket", "unix_socket"),
    ("ca_path", "ca_path"),
    ("unredirected_headers", "unredir_headers"),
    ("ciphers", "ciphers"),
];

/// `keywords`, with the settings for the options that they leave out.
fn with_settings(keywords: &Map, context: &Context<'_>) -> Result<Map> {
    let mut options = keywords.clone();
    for (option, ending) in SETTINGS.into_iter().filter(|(option, _)| !keywords.contains(option)) {
        let name = format!("ansible_lookup_url_{ending}");
        // A spec's keys are extra variables, and its editor must not say where a role's request goes.
        let extra = context.options().extra_vars.get(&name);
        let is_trusted = extra.is_none_or(|value| value.as_text().is_some_and(|text| text.origin() == Origin::Role));
        let variable = if is_trusted { context.templar().variable(&name)? } else { None };
        if let Some(value) = variable.or_else(|| std::env::var(name.to_uppercase()).ok().map(Value::from)) {
            options.insert(option, value);
        }
    }
    Ok(options)
}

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
    let options = read_options(http::params().into_iter().chain(own), &with_settings(options, context)?)?;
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
