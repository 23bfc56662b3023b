//! The small HTTP servers: probes, metrics and the API for custom metrics.

mod access;
pub(crate) mod metrics;
pub(crate) mod probes;
mod tls;

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};

pub(crate) use tls::Tls;

/// How long a client may take over a handshake or a request's head: controller-runtime's figure.
const PATIENCE: Duration = Duration::from_secs(32);
/// `accept` fails when file handles run out, which trying again at once would not cure.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

/// Listens on an address in Go's form, where `:8080` means every interface. `0` and nothing mean no server.
pub(crate) async fn listen(address: &str) -> io::Result<Option<TcpListener>> {
    if matches!(address, "" | "0") {
        return Ok(None);
    }
    let listener = match address.strip_prefix(':').and_then(|port| port.parse::<u16>().ok()) {
        // The first takes IPv4 too. The second is for hosts without IPv6.
        Some(port) => {
            TcpListener::bind(
                &[SocketAddr::from((Ipv6Addr::UNSPECIFIED, port)), (Ipv4Addr::UNSPECIFIED, port).into()][..],
            )
            .await
        }
        None => TcpListener::bind(address).await,
    };
    listener.map(Some)
}

/// Answers requests until it is dropped.
pub(crate) async fn serve(listener: TcpListener, router: Router, tls: Option<Arc<Tls>>) {
    loop {
        match listener.accept().await {
            Ok((stream, peer)) => {
                let (router, tls) = (router.clone(), tls.clone());
                tokio::spawn(async move {
                    if let Err(error) = connection(stream, router, tls).await {
                        tracing::debug!(%peer, %error, "A connection ended badly");
                    }
                });
            }
            Err(error) => {
                tracing::warn!(%error, "Cannot accept a connection");
                tokio::time::sleep(ACCEPT_PAUSE).await;
            }
        }
    }
}

async fn connection(stream: TcpStream, router: Router, tls: Option<Arc<Tls>>) -> io::Result<()> {
    match tls {
        Some(tls) => answer(tokio::time::timeout(PATIENCE, tls.acceptor()?.accept(stream)).await??, router).await,
        None => answer(stream, router).await,
    }
}

async fn answer(stream: impl AsyncRead + AsyncWrite + Unpin, router: Router) -> io::Result<()> {
    let mut builder = http1::Builder::new();
    builder.timer(TokioTimer::new()).header_read_timeout(PATIENCE);
    builder.serve_connection(TokioIo::new(stream), TowerToHyperService::new(router)).await.map_err(io::Error::other)
}
