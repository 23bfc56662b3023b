//! Why a call to the API server failed.

use std::time::Duration;

use http::StatusCode;

/// Words by which the server's complaints about a strategic merge or an apply are known.
const PATCH_FAULTS: [&str; 3] = ["merge key", "patch", "list element"];

/// A result whose error is [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// An answer with an error status.
#[derive(Clone, Debug)]
pub struct Status {
    /// The HTTP status.
    pub status: StatusCode,
    /// The `reason` of the `Status` object, such as `AlreadyExists`, or empty.
    pub reason: String,
    /// Its `message`, or the whole body if that is no `Status`.
    pub message: String,
    /// The body as it came.
    pub body: String,
}

impl Status {
    pub(crate) fn new(status: StatusCode, body: &[u8]) -> Self {
        let body = String::from_utf8_lossy(body).trim_end().to_owned();
        let parsed: serde_json::Value = serde_json::from_str(&body).unwrap_or_default();
        let field = |name: &str| parsed.get(name).and_then(|text| text.as_str()).map(str::to_owned);
        let message = field("message").unwrap_or_else(|| body.clone());
        Self { status, reason: field("reason").unwrap_or_default(), message, body }
    }
}

/// A failed call.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// There is no usable kubeconfig or service account.
    #[error("could not create an API client: {0}")]
    Configuration(String),
    /// The server said no.
    #[error("the API server answered {}: {}", .0.status, .0.message)]
    Refused(Box<Status>),
    /// The connection failed.
    #[error("could not reach the API server: {cause}")]
    Transport {
        /// What went wrong, with its causes.
        cause: String,
        /// Whether the request may have arrived.
        sent: bool,
    },
    /// The server did not answer in time.
    #[error("the API server gave no answer within {0:?}")]
    Timeout(Duration),
    /// The [`crate::WriteGate`] is closed.
    #[error("this replica is not the leader, so it may not write")]
    WritesClosed,
    /// The request cannot be made as it is.
    #[error("{0}")]
    Invalid(String),
    /// The answer is not what the API promises.
    #[error("the API server's answer could not be read: {0}")]
    Unreadable(#[source] serde_json::Error),
}

impl Error {
    /// The HTTP status, if the server answered.
    pub fn status(&self) -> Option<StatusCode> {
        self.refusal().map(|refusal| refusal.status)
    }

    /// The answer, if the server gave one.
    pub fn refusal(&self) -> Option<&Status> {
        match self {
            Self::Refused(refusal) => Some(refusal),
            _ => None,
        }
    }

    /// Whether the server answered 404.
    pub fn is_not_found(&self) -> bool {
        self.status() == Some(StatusCode::NOT_FOUND)
    }

    /// Whether the server answered 409.
    pub fn is_conflict(&self) -> bool {
        self.status() == Some(StatusCode::CONFLICT)
    }

    /// Whether the server answered 403.
    pub fn is_forbidden(&self) -> bool {
        self.status() == Some(StatusCode::FORBIDDEN)
    }

    /// Whether the server could not use the body of a write. It reports some faults in a patch as its own.
    pub(crate) fn is_about_content(&self) -> bool {
        self.refusal().is_some_and(|refusal| match refusal.status {
            StatusCode::BAD_REQUEST | StatusCode::UNSUPPORTED_MEDIA_TYPE | StatusCode::UNPROCESSABLE_ENTITY => true,
            StatusCode::INTERNAL_SERVER_ERROR => {
                refusal.reason.is_empty() && PATCH_FAULTS.iter().any(|words| refusal.message.contains(words))
            }
            _ => false,
        })
    }

    /// Whether a write that ended like this may have gone through all the same.
    pub fn is_uncertain(&self) -> bool {
        match self {
            Self::Refused(refusal) => refusal.status.is_server_error() && !self.is_about_content(),
            Self::Transport { sent, .. } => *sent,
            Self::Timeout(_) | Self::Unreadable(_) => true,
            Self::Configuration(_) | Self::WritesClosed | Self::Invalid(_) => false,
        }
    }
}

impl From<kube::Error> for Error {
    fn from(error: kube::Error) -> Self {
        if let kube::Error::Api(status) = &error {
            let code = StatusCode::from_u16(status.code).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
            return Self::Refused(Box::new(Status::new(code, &serde_json::to_vec(status).unwrap_or_default())));
        }
        let causes = || std::iter::successors(Some(&error as &(dyn std::error::Error + 'static)), |at| at.source());
        let never_connected =
            causes().any(|cause| cause.downcast_ref().is_some_and(hyper_util::client::legacy::Error::is_connect));
        let cause = causes()
            .map(ToString::to_string)
            .reduce(|all, next| if all.contains(&next) { all } else { format!("{all}: {next}") });
        Self::Transport { cause: cause.unwrap_or_default(), sent: !never_connected }
    }
}

/// Turns a 404 into `None`.
pub(crate) fn found<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if error.is_not_found() => Ok(None),
        other => other.map(Some),
    }
}
