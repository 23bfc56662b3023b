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
use tower::{BoxError, Service, ServiceExt, service_fn};

use super::credentials::basic;
use crate::client::config::{Config, ProxyServer};

/// client-go's figure, as is the next.
const CONNECT_LIMIT: Duration = Duration::from_secs(30);
const KEEP_ALIVE: Duration = Duration::from_secs(30);

/// The connections that were made with the same certificates.
pub(super) type Pool = Client<Connector, kube::client::Body>;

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
    let connector = Connector { tcp, tls, name, proxy: config.proxy.clone() };
    Ok(Client::builder(TokioExecutor::new()).pool_timer(TokioTimer::new()).build(connector))
}

/// Whether requests go to the proxy as they are. Proxies commonly allow a tunnel only to the port of HTTPS.
pub(super) fn forwards(proxy: &ProxyServer, server: &Uri) -> bool {
    server.scheme_str() == Some("http") && proxy.url.scheme_str() != Some("socks5")
}

/// The stream over which TLS, if any, is then spoken with the server.
type Hop = MaybeHttpsStream<TokioIo<TcpStream>>;

#[derive(Clone)]
pub(super) struct Connector {
    tcp: HttpConnector,
    tls: Arc<ClientConfig>,
    name: Arc<dyn ResolveServerName + Send + Sync>,
    proxy: Option<ProxyServer>,
}

impl Connector {
    async fn connect(self, server: Uri) -> Result<Stream, BoxError> {
        let forwards = self.proxy.as_ref().is_some_and(|proxy| forwards(proxy, &server));
        let (tls, name) = (self.tls.clone(), self.name.clone());
        let hop = service_fn(move |server| self.clone().hop(server).boxed());
        Ok(Stream { io: HttpsConnector::new(hop, tls, false, name).call(server).await?, forwards })
    }

    async fn hop(self, server: Uri) -> Result<Hop, BoxError> {
        let Some(proxy) = self.proxy else { return Ok(self.tcp.oneshot(server).await?.into()) };
        let forwards = forwards(&proxy, &server);
        let ProxyServer { url, user, mut headers } = proxy;
        Ok(if url.scheme_str() == Some("socks5") {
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
        })
    }
}

impl Service<Uri> for Connector {
    type Response = Stream;
    type Error = BoxError;
    type Future = BoxFuture<'static, Result<Stream, BoxError>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, server: Uri) -> Self::Future {
        let connecting = tokio::time::timeout(CONNECT_LIMIT, self.clone().connect(server));
        async { connecting.await.map_err(|_| format!("no connection within {CONNECT_LIMIT:?}"))? }.boxed()
    }
}

/// A connection to the server.
pub(super) struct Stream {
    io: MaybeHttpsStream<Hop>,
    /// Whether it ends at a proxy, so that requests must name their server.
    forwards: bool,
}

impl Connection for Stream {
    fn connected(&self) -> Connected {
        Connected::new().proxy(self.forwards)
    }
}

impl Read for Stream {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buffer: ReadBufCursor<'_>) -> Poll<io::Result<()>> {
        match Pin::new(&mut self.io).poll_read(cx, buffer) {
            // Go and Python let a peer close without TLS's farewell. HTTP notices a body that falls short of its length.
            Poll::Ready(Err(error)) if error.kind() == io::ErrorKind::UnexpectedEof => Poll::Ready(Ok(())),
            outcome => outcome,
        }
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
