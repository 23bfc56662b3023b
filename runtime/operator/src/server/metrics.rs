//! The metrics page, and the endpoint that takes custom metrics.

use std::sync::Arc;

use axum::Router;
use axum::body::Bytes;
use axum::response::IntoResponse;
use axum::routing::{get, post};
use http::header::CONTENT_TYPE;
use http::{HeaderMap, StatusCode};
use prometheus_client::encoding::prometheus_text;
use rolecall_template::Value;

use super::access;
use crate::metrics::CustomMetrics;

const PATH: &str = "/metrics";

/// Serves the page that `render` gives. With a `gatekeeper`, only to callers whom that API server allows.
pub(crate) fn page(render: impl Fn() -> String + Send + Sync + 'static, gatekeeper: Option<kube::Client>) -> Router {
    let render = Arc::new(render);
    let answer = move |headers: HeaderMap| async move {
        if let Some(client) = gatekeeper
            && let Err(refusal) = access::check(client, &headers, PATH).await
        {
            return refusal.into_response();
        }
        ([(CONTENT_TYPE, prometheus_text::CONTENT_TYPE)], render()).into_response()
    };
    Router::new().route(PATH, get(answer))
}

/// Takes the requests of `osdk_metric` from other processes.
pub(crate) fn api(metrics: Arc<CustomMetrics>) -> Router {
    let answer = move |body: Bytes| async move {
        let request = serde_json::from_slice::<Value>(&body).map_err(|error| error.to_string());
        request.and_then(|request| metrics.record(&request)).map_err(|cause| (StatusCode::BAD_REQUEST, cause))
    };
    Router::new().route(PATH, post(answer))
}
