//! Opens connections to an API server, directly or through a proxy.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use http::Uri;
use http::header::PROXY_AUTHORIZATION;
use hyper::rt::{Read, ReadBufCursor, Write};
use hyper_rustls::{
    DefaultServerNameResolver, FixedServerNameResolver, HttpsConnector, MaybeHttpsStream, ResolveServerName,
};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::proxy::{SocksV5, Tunnel};
use hyper_util::client::legacy::connect::{Connected, Connection, HttpConnector};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use rustls::ClientConfig;
use rustls::pki_types::ServerName;
use tokio::net::TcpStream;
use tower::{BoxError, Service, ServiceExt};

use super::credentials::basic;
use crate::client::config::{Config, ProxyServer};

/// client-go's figure, as is the next.
const CONNECT_LIMIT: Duration = Duration::from_secs(30);
const KEEP_ALIVE: Duration = Duration::from_secs(30);

/// The connections that were made with the same certificates.
pub(super) type Pool = Client<HttpsConnector<Dialer>, kube::client::Body>;

pub(super) fn pool(config: &Config, tls: Arc<ClientConfig>) -> Result<Pool, String> {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_keepalive(Some(KEEP_ALIVE));
    tcp.set_connect_timeout(Some(CONNECT_LIMIT));
    // Nagle's algorithm holds the first request of each connection back until the server acknowledges the end of the
    // TLS handshake, which takes Linux 40 ms.
    tcp.set_nodelay(true);
    let name: Arc<dyn ResolveServerName + Send + Sync> = match config.server_name.clone().map(ServerName::try_from) {
        Some(name) => Arc::new(FixedServerNameResolver::new(name.map_err(|_| "`tls-server-name` is no host name")?)),
        None => Arc::new(DefaultServerNameResolver::default()),
    };
    let dialer = Dialer { tcp, tls: tls.clone(), proxy: config.proxy.clone() };
    let connector = HttpsConnector::new(dialer, tls, false, name);
    Ok(Client::builder(TokioExecutor::new()).pool_timer(TokioTimer::new()).build(connector))
}

/// Whether requests go to the proxy as they are. Proxies commonly allow a tunnel only to the port of HTTPS.
pub(super) fn forwards(proxy: &ProxyServer, server: &Uri) -> bool {
    server.scheme_str() == Some("http") && proxy.url.scheme_str() != Some("socks5")
}

/// Makes the stream over which TLS, if any, is then spoken with the server.
#[derive(Clone)]
pub(super) struct Dialer {
    tcp: HttpConnector,
    tls: Arc<ClientConfig>,
    proxy: Option<ProxyServer>,
}

impl Dialer {
    async fn dial(self, server: Uri) -> Result<Stream, BoxError> {
        let Some(proxy) = self.proxy else {
            return Ok(Stream { io: self.tcp.oneshot(server).await?.into(), forwards: false });
        };
        let forwards = forwards(&proxy, &server);
        let ProxyServer { url, user, mut headers } = proxy;
        let io = if url.scheme_str() == Some("socks5") {
            let mut socks = SocksV5::new(url, self.tcp);
            if let Some((name, password)) = user {
                socks = socks.with_auth(name, password);
            }
            socks.oneshot(server).await?.into()
        } else if forwards {
            HttpsConnector::from((self.tcp, self.tls)).oneshot(url).await?
        } else {
            headers.extend(user.as_ref().and_then(basic).map(|value| (PROXY_AUTHORIZATION, value)));
            Tunnel::new(url, HttpsConnector::from((self.tcp, self.tls))).with_headers(headers).oneshot(server).await?
        };
        Ok(Stream { io, forwards })
    }
}

impl Service<Uri> for Dialer {
    type Response = Stream;
    type Error = BoxError;
    type Future = BoxFuture<'static, Result<Stream, BoxError>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, server: Uri) -> Self::Future {
        self.clone().dial(server).boxed()
    }
}

/// A stream that tells hyper whether requests must name their server.
pub(super) struct Stream {
    io: MaybeHttpsStream<TokioIo<TcpStream>>,
    forwards: bool,
}

impl Connection for Stream {
    fn connected(&self) -> Connected {
        Connected::new().proxy(self.forwards)
    }
}

impl Read for Stream {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buffer: ReadBufCursor<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.io).poll_read(cx, buffer)
    }
}

impl Write for Stream {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.io).poll_write(cx, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.io).poll_write_vectored(cx, slices)
    }

    fn is_write_vectored(&self) -> bool {
        self.io.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.io).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.io).poll_shutdown(cx)
    }
}
