//! The ways to a server that ureq lacks: a Unix socket, and a proxy that takes whole requests.

use std::io::{Read, Write};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::sync::Arc;

use ureq::config::Config;
use ureq::http::Uri;
use ureq::unversioned::resolver::{DefaultResolver, ResolvedSocketAddrs, Resolver};
use ureq::unversioned::transport::{
    Buffers, ConnectProxyConnector, ConnectionDetails, Connector, LazyBuffers, NextTimeout, RustlsConnector,
    TcpConnector, Transport,
};
use ureq::{Agent, Error};

/// How one request reaches its server.
#[derive(Debug, Default)]
pub(super) struct Route {
    /// The socket that stands in for the URL's host.
    pub(super) socket: Option<PathBuf>,
    /// The origin that the request is really for, where the URL's host is a proxy.
    pub(super) forward_to: Option<String>,
    pub(super) tls: Arc<RustlsConnector>,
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
        let plain: Option<Self::Out> = match &self.socket {
            Some(path) => {
                let stream = UnixStream::connect(path)?;
                stream.set_read_timeout(config.timeout_per_read())?;
                stream.set_write_timeout(config.timeout_per_write())?;
                Some(Box::new(Unix(stream, LazyBuffers::new(config.input_buffer_size(), config.output_buffer_size()))))
            }
            None => {
                let connector = ().chain(ConnectProxyConnector::default()).chain(TcpConnector::default());
                connector.connect(details, None)?.map(Transport::boxed)
            }
        };
        let inner = self.tls.connect(details, Some(plain.ok_or(Error::ConnectionFailed)?))?;
        Ok(inner.map(|inner| Forwarding { inner: inner.boxed(), origin: self.forward_to.clone() }.boxed()))
    }
}

#[derive(Debug)]
struct NoResolver;

impl Resolver for NoResolver {
    fn resolve(&self, _: &Uri, _: &Config, _: NextTimeout) -> Result<ResolvedSocketAddrs, Error> {
        Ok(self.empty())
    }
}

#[derive(Debug)]
struct Unix(UnixStream, LazyBuffers);

impl Transport for Unix {
    fn buffers(&mut self) -> &mut dyn Buffers {
        &mut self.1
    }

    fn transmit_output(&mut self, amount: usize, _: NextTimeout) -> Result<(), Error> {
        Ok(self.0.write_all(&self.1.output()[..amount])?)
    }

    fn await_input(&mut self, _: NextTimeout) -> Result<bool, Error> {
        let amount = self.0.read(self.1.input_append_buf())?;
        self.1.input_appended(amount);
        Ok(amount > 0)
    }

    fn is_open(&mut self) -> bool {
        false
    }
}

/// Puts `origin`, if there is one, before the path in the request line.
#[derive(Debug)]
struct Forwarding {
    inner: Box<dyn Transport>,
    origin: Option<String>,
}

impl Transport for Forwarding {
    fn buffers(&mut self) -> &mut dyn Buffers {
        self.inner.buffers()
    }

    fn transmit_output(&mut self, amount: usize, timeout: NextTimeout) -> Result<(), Error> {
        let Some(origin) = self.origin.take() else { return self.inner.transmit_output(amount, timeout) };
        let head = self.buffers().output()[..amount].to_vec();
        let (method, rest) = head.split_at(head.iter().position(|byte| *byte == b' ').map_or(0, |at| at + 1));
        for chunk in [method, origin.as_bytes(), rest].concat().chunks(self.buffers().output().len()) {
            self.buffers().output()[..chunk.len()].copy_from_slice(chunk);
            self.inner.transmit_output(chunk.len(), timeout)?;
        }
        Ok(())
    }

    fn await_input(&mut self, timeout: NextTimeout) -> Result<bool, Error> {
        self.inner.await_input(timeout)
    }

    fn is_open(&mut self) -> bool {
        self.inner.is_open()
    }

    fn is_tls(&self) -> bool {
        self.inner.is_tls()
    }
}
