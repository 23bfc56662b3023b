//! Tells a run the data of the Secrets that its processes read and write, so that their output can be masked.

use rolecall_template::{Text, Value};

use super::Addressed;
use crate::{Session, object};

/// Helm keeps each release, packed, in a Secret of this type. It is large, and Helm never prints it in that form.
const HELM_RELEASE: &str = "helm.sh/release.v1";

/// The texts under `field` in a Secret, or in each one of a list.
fn texts<'a>(object: &'a Value, field: &'a str) -> impl Iterator<Item = &'a Text> {
    let secrets = object.get("items").and_then(Value::as_list).map_or(std::slice::from_ref(object), |items| items);
    let secrets = secrets.iter().filter(|secret| secret.str_at(&["type"]) != Some(HELM_RELEASE));
    secrets
        .filter_map(move |secret| secret.get(field)?.as_map())
        .flat_map(|data| data.values().filter_map(Value::as_text))
}

impl Addressed {
    pub(super) fn is_secret(&self) -> bool {
        self.target.kind.is("", "Secret") && self.subresource.is_none()
    }
}

/// Notes what a process is about to write. The server may quote it in a refusal.
pub(super) fn note_written(session: &Session, body: &Value) {
    let Some(secrets) = session.secrets() else { return };
    texts(body, "data").for_each(|text| secrets.add_written(text, true));
    texts(body, "stringData").for_each(|text| secrets.add_written(text, false));
}

/// Notes what the server has answered.
pub(super) fn note_answer(session: &Session, body: &[u8]) {
    if let (Some(secrets), Ok(answer)) = (session.secrets(), object::parse(body)) {
        texts(&answer, "data").for_each(|text| secrets.add_encoded(text));
    }
}
