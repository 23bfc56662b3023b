//! The cryptography behind the process's connections to API servers.

use rustls::crypto::ring::{self, kx_group};

/// Offers X25519 first, as Go's clients do. Each `k8s_exec` needs a new connection, and rustls' own first choice,
/// P-384, costs both ends several times as much.
pub fn install_provider() {
    #[expect(deprecated, reason = "ring has no post-quantum key exchange, but is the one provider of the binary")]
    let mut provider = ring::default_provider();
    provider.kx_groups = vec![kx_group::X25519, kx_group::SECP256R1, kx_group::SECP384R1];
    // It fails only if there is one already.
    provider.install_default().ok();
}
