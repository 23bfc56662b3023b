//! `/healthz` and `/readyz`, under all the paths that controller-runtime gives them.

use axum::Router;
use axum::routing::get;
use http::StatusCode;

use crate::manager::Health;

const LIVENESS_PATHS: [&str; 4] = ["/healthz", "/healthz/", "/healthz/healthz", "/healthz/ping"];
const READINESS_PATHS: [&str; 3] = ["/readyz", "/readyz/", "/readyz/readyz"];

/// A replica that lacks a right is alive, since a restart would not grant it.
pub(crate) fn routes(health: Health) -> Router {
    let readiness = move || async move {
        match health.problems().as_slice() {
            [] => (StatusCode::OK, "ok".to_owned()),
            problems => (StatusCode::SERVICE_UNAVAILABLE, problems.join("\n")),
        }
    };
    let router = LIVENESS_PATHS.into_iter().fold(Router::new(), |router, path| router.route(path, get("ok")));
    READINESS_PATHS.into_iter().fold(router, |router, path| router.route(path, get(readiness.clone())))
}
