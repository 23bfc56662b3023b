//! Asks the API server who a caller is, and whether they may read the metrics.

use std::time::Duration;

use http::header::AUTHORIZATION;
use http::{HeaderMap, StatusCode};
use k8s_openapi::api::authentication::v1::{TokenReview, TokenReviewSpec};
use k8s_openapi::api::authorization::v1::{NonResourceAttributes, SubjectAccessReview, SubjectAccessReviewSpec};
use kube::api::PostParams;
use kube::{Api, Client};

/// Prometheus gives up on a scrape after this long by default.
const DEADLINE: Duration = Duration::from_secs(10);

/// Passes only a caller whose bearer token may `get` the path.
pub(super) async fn check(client: Client, headers: &HeaderMap, path: &str) -> Result<(), StatusCode> {
    let credentials = headers.get(AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
    let token = credentials.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")).map(|(_, token)| token.trim());
    let token = token.filter(|token| !token.is_empty()).ok_or(StatusCode::UNAUTHORIZED)?;
    let error = match tokio::time::timeout(DEADLINE, review(client, token, path)).await {
        Ok(Ok(verdict)) => return verdict,
        Ok(Err(error)) => error.to_string(),
        Err(timeout) => timeout.to_string(),
    };
    tracing::error!(error, "Cannot check a caller of the metrics endpoint");
    Err(StatusCode::INTERNAL_SERVER_ERROR)
}

async fn review(client: Client, token: &str, path: &str) -> kube::Result<Result<(), StatusCode>> {
    let spec = TokenReviewSpec { token: Some(token.into()), ..Default::default() };
    let question = TokenReview { spec, ..Default::default() };
    let answer = Api::all(client.clone()).create(&PostParams::default(), &question).await?;
    let Some(user) = answer.status.filter(|status| status.authenticated == Some(true)).and_then(|status| status.user)
    else {
        return Ok(Err(StatusCode::UNAUTHORIZED));
    };
    let spec = SubjectAccessReviewSpec {
        user: user.username,
        uid: user.uid,
        groups: user.groups,
        extra: user.extra,
        non_resource_attributes: Some(NonResourceAttributes { path: Some(path.into()), verb: Some("get".into()) }),
        resource_attributes: None,
    };
    let question = SubjectAccessReview { spec, ..Default::default() };
    let answer = Api::all(client).create(&PostParams::default(), &question).await?;
    Ok(if answer.status.is_some_and(|status| status.allowed) { Ok(()) } else { Err(StatusCode::FORBIDDEN) })
}
