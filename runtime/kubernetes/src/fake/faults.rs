//! What tests do to a fake cluster: see its requests, and make them fail.

use http::StatusCode;
use http::request::Parts;

use super::FakeCluster;

/// What happens to a request in place of its answer.
#[derive(Clone, Copy, Debug)]
pub enum Fault {
    /// It is refused with this status.
    Refuse(StatusCode),
    /// It takes effect, and is answered with a server error.
    LoseAnswer,
    /// It is never answered.
    Hang,
}

#[derive(Default)]
pub(super) struct Faults {
    requests: Vec<String>,
    /// Each with the method and the part of the path of the request that it waits for.
    planned: Vec<(String, String, Fault)>,
}

impl Faults {
    /// Notes a request, and gives the fault that was planned for it.
    pub(super) fn receive(&mut self, head: &Parts) -> Option<Fault> {
        let uri = head.uri.to_string();
        self.requests.push(format!("{} {uri}", head.method));
        let position =
            self.planned.iter().position(|(method, part, _)| head.method == **method && uri.contains(part))?;
        Some(self.planned.remove(position).2)
    }
}

impl FakeCluster {
    /// Has the next request with `method`, whose path or query contains `part`, meet `fault`.
    pub fn fail_next(&self, method: &str, part: &str, fault: Fault) {
        self.0.faults.lock().planned.push((method.into(), part.into(), fault));
    }

    /// The requests since the last call, such as `GET /api/v1/namespaces/shop/pods?limit=500`.
    pub fn take_requests(&self) -> Vec<String> {
        std::mem::take(&mut self.0.faults.lock().requests)
    }
}
