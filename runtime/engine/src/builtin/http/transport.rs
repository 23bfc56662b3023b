//! The ways to a server that ureq lacks: a Unix socket, and TLS with a rustls configuration of our own.

use std::io::{Read, Write};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::sync::Arc;

use rustls::pki_types::ServerName;
use rustls::{ClientConfig, ClientConnection, StreamOwned};
use ureq::config::Config;
use ureq::http::Uri;
use ureq::unversioned::resolver::{DefaultResolver, ResolvedSocketAddrs, Resolver};
use ureq::unversioned::transport::{
    Buffers, ConnectProxyConnector, ConnectionDetails, Connector, LazyBuffers, NextTimeout, TcpConnector, Transport,
    TransportAdapter,
};
use ureq::{Agent, Error};

/// How a request reaches its server.
#[derive(Debug)]
pub(super) struct Route {
    /// The socket that stands in for the URL's host.
    pub(super) socket: Option<PathBuf>,
    /// `None` where neither the server nor the proxy speaks TLS.
    pub(super) tls: Option<Arc<ClientConfig>>,
}

impl Route {
    pub(super) fn into_agent(self, config: Config) -> Agent {
        match self.socket {
            Some(_) => Agent::with_parts(config, self, NoResolver),
            None => Agent::with_parts(config, self, DefaultResolver::default()),
        }
    }
}

impl Connector for Route {
    type Out = Box<dyn Transport>;

    fn connect(&self, details: &ConnectionDetails<'_>, _: Option<()>) -> Result<Option<Self::Out>, Error> {
        let config = details.config;
        let buffers = || LazyBuffers::new(config.input_buffer_size(), config.output_buffer_size());
        let plain = match &self.socket {
            Some(path) => {
                let stream = UnixStream::connect(path)?;
                stream.set_read_timeout(config.timeout_per_read())?;
                stream.set_write_timeout(config.timeout_per_write())?;
                Buffered(Stream::Unix(stream), buffers()).boxed()
            }
            None => {
                let connector = ().chain(ConnectProxyConnector::default()).chain(TcpConnector::default());
                connector.connect(details, None)?.ok_or(Error::ConnectionFailed)?.boxed()
            }
        };
        let Some(tls) = self.tls.clone().filter(|_| details.needs_tls()) else { return Ok(Some(plain)) };
        let host = details.uri.host().unwrap_or_default().trim_matches(['[', ']']);
        let name = ServerName::try_from(host.to_owned()).map_err(|_| Error::Tls("the host's name is not valid"))?;
        let mut socket = TransportAdapter::new(plain, details.current_time.clone());
        socket.set_timeout(details.timeout);
        let mut connection = ClientConnection::new(tls, name)?;
        connection.complete_io(&mut socket)?;
        Ok(Some(Buffered(Stream::Tls(StreamOwned::new(connection, socket).into()), buffers()).boxed()))
    }
}

#[derive(Debug)]
struct NoResolver;

impl Resolver for NoResolver {
    fn resolve(&self, _: &Uri, _: &Config, _: NextTimeout) -> Result<ResolvedSocketAddrs, Error> {
        Ok(self.empty())
    }
}

enum Stream {
    Unix(UnixStream),
    Tls(Box<StreamOwned<ClientConnection, TransportAdapter>>),
}

trait Duplex: Read + Write {}

impl<T: Read + Write> Duplex for T {}

impl Stream {
    fn until(&mut self, timeout: NextTimeout) -> &mut dyn Duplex {
        match self {
            Self::Unix(stream) => stream,
            Self::Tls(stream) => {
                stream.sock.set_timeout(timeout);
                stream
            }
        }
    }
}

struct Buffered(Stream, LazyBuffers);

impl std::fmt::Debug for Buffered {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(if self.is_tls() { "TLS" } else { "Unix" })
    }
}

impl Transport for Buffered {
    fn buffers(&mut self) -> &mut dyn Buffers {
        &mut self.1
    }

    fn transmit_output(&mut self, amount: usize, timeout: NextTimeout) -> Result<(), Error> {
        let stream = self.0.until(timeout);
        stream.write_all(&self.1.output()[..amount])?;
        Ok(stream.flush()?)
    }

    fn await_input(&mut self, timeout: NextTimeout) -> Result<bool, Error> {
        let amount = match self.0.until(timeout).read(self.1.input_append_buf()) {
            // Python lets a server close without TLS's farewell. HTTP notices a body that falls short of its length.
            Err(error) if error.kind() == std::io::ErrorKind::UnexpectedEof => 0,
            outcome => outcome?,
        };
        self.1.input_appended(amount);
        Ok(amount > 0)
    }

    /// No connection is used twice.
    fn is_open(&mut self) -> bool {
        false
    }

    fn is_tls(&self) -> bool {
        matches!(self.0, Stream::Tls(_))
    }
}
