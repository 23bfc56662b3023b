//! Discovery, the cache, the write path and the Kubernetes modules.
