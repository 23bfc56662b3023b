//! The server's OpenAPI schemas, fetched only for `validate` or after a write with numbers in text was refused.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::kind::api_path;
use super::{ApiResource, Cluster, Error, Request, Result};
use crate::schema::{Document, Schema};

/// A CRD can change, but a role that fails again and again must not fetch megabytes each time.
const REFRESH_AFTER: Duration = Duration::from_secs(30);

/// A document and when it was fetched.
type Fetched = (Instant, Arc<Document>);

#[derive(Clone, Default)]
pub(super) struct Documents(Arc<Mutex<HashMap<String, Fetched>>>);

impl Cluster {
    /// The schema of `kind`, if it has been fetched.
    pub(crate) fn known_schema(&self, kind: &ApiResource) -> Option<Schema> {
        let document = self.connection.schemas.0.lock().get(&kind.api_version)?.1.clone();
        Schema::published(document, kind)
    }

    /// The schema of `kind`, if the server publishes one.
    pub(crate) async fn schema(&self, kind: &ApiResource) -> Result<Option<Schema>> {
        let documents = &self.connection.schemas.0;
        let is_recent = documents.lock().get(&kind.api_version).is_some_and(|(at, _)| at.elapsed() < REFRESH_AFTER);
        if !is_recent || self.known_schema(kind).is_none() {
            let request =
                Request::get(format!("/openapi/v3{}", api_path(&kind.api_version))).accept("application/json");
            let Some(reply) = super::found(self.send(&request).await)? else { return Ok(None) };
            let document = serde_json::from_slice(&reply.body).map_err(Error::Unreadable)?;
            documents.lock().insert(kind.api_version.clone(), (Instant::now(), Arc::new(document)));
        }
        Ok(self.known_schema(kind))
    }
}
