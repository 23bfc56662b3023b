//! A relay on loopback between an operator and the API server, which spoils requests, watches or all traffic.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::path::PathBuf;
use std::sync::{Arc, Weak};
use std::thread;
use std::time::Instant;

use parking_lot::{Condvar, Mutex};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName};
use rustls::{ClientConfig, ClientConnection, RootCertStore, StreamOwned};
use serde_json::{Value, json};

use crate::{Identity, Project};

/// What happens to a request instead of the usual.
#[derive(Clone, Copy, Debug)]
pub enum Fault {
    /// Nothing, so that the next fault in the queue meets a later request.
    Pass,
    /// The relay answers with this status itself.
    Answer(u16),
    /// The relay answers 429, and asks for a pause of this many seconds.
    Throttle(u16),
    /// The relay accepts a watch, and ends it with the event that says its version is too old.
    ExpireWatch,
    /// The relay accepts a watch, and ends it without any event.
    EndWatch,
    /// The server gets it, but the connection is closed without its answer.
    LoseAnswer,
    /// The server gets it, and its answer waits for [`Relay::release`].
    HoldAnswer,
    /// The server gets it only after [`Relay::release`].
    HoldRequest,
}

struct Rule {
    method: String,
    path_part: String,
    fault: Fault,
}

struct Arrival {
    first_line: String,
    at: Instant,
    client: Weak<TcpStream>,
}

fn is_match(first_line: &str, method: &str, path_part: &str) -> bool {
    first_line.starts_with(method) && first_line.contains(path_part)
}

fn is_watch(first_line: &str, path_part: &str) -> bool {
    first_line.contains("watch=true") && first_line.contains(path_part)
}

#[derive(Default)]
struct State {
    rules: Vec<Rule>,
    stalled_watches: Vec<String>,
    is_cut_off: bool,
    releases: u32,
    arrivals: Vec<Arrival>,
}

struct Shared {
    server: String,
    token: String,
    tls: Arc<ClientConfig>,
    state: Mutex<State>,
    released: Condvar,
}

/// A running relay. Start an operator with [`Relay::identity`] to send it through.
pub struct Relay {
    shared: Arc<Shared>,
    /// The project's identity, with a kubeconfig that leads to the relay.
    pub identity: Identity,
}

impl Relay {
    /// Starts one for the project's cluster.
    pub fn new(project: &Project) -> Self {
        let mut roots = RootCertStore::empty();
        let certificate = CertificateDer::from_pem_file(project.cluster.certificate()).expect("a certificate in PEM");
        roots.add(certificate).expect("a usable certificate");
        #[expect(deprecated, reason = "loopback needs no post-quantum key exchange, and kube builds ring anyway")]
        let ring = rustls::crypto::ring::default_provider();
        let tls = ClientConfig::builder_with_provider(Arc::new(ring))
            .with_safe_default_protocol_versions()
            .expect("TLS versions")
            .with_root_certificates(roots)
            .with_no_client_auth();
        let server = project.cluster.url().trim_start_matches("https://").to_owned();
        let shared = Arc::new(Shared {
            server,
            token: project.identity.token.clone(),
            tls: tls.into(),
            state: Mutex::default(),
            released: Condvar::new(),
        });
        let listener = TcpListener::bind("127.0.0.1:0").expect("a free port");
        let kubeconfig = write_kubeconfig(project, &listener);
        let accepting = shared.clone();
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let shared = accepting.clone();
                // An operator that is killed leaves broken connections, which are no concern here.
                thread::spawn(move || shared.serve(&Arc::new(client)).ok());
            }
        });
        Self { shared, identity: Identity { kubeconfig, ..project.identity.clone() } }
    }

    /// Spoils the next request with this method whose path and query contain `path_part`. Faults queue up.
    pub fn spoil(&self, method: &str, path_part: &str, fault: Fault) {
        self.shared.state.lock().rules.push(Rule { method: method.into(), path_part: path_part.into(), fault });
    }

    /// Whether every fault has met its request.
    pub fn is_spent(&self) -> bool {
        self.shared.state.lock().rules.is_empty()
    }

    /// Holds back the events of watches whose path contains `path_part`, until [`Self::release`].
    pub fn stall_watches(&self, path_part: &str) {
        self.shared.state.lock().stalled_watches.push(path_part.into());
    }

    /// Closes the open watches whose path contains `path_part`. Events that were held back are lost.
    pub fn break_watches(&self, path_part: &str) {
        let state = self.shared.state.lock();
        let watches = state.arrivals.iter().filter(|arrival| is_watch(&arrival.first_line, path_part));
        for client in watches.filter_map(|watch| watch.client.upgrade()) {
            // It fails only if the client has hung up already.
            client.shutdown(Shutdown::Both).ok();
        }
    }

    /// Passes nothing either way until [`Self::release`], and closes no connection. Requests made meanwhile are lost.
    pub fn cut_off(&self) {
        self.shared.state.lock().is_cut_off = true;
    }

    /// When each request with this method, whose path and query contain `path_part`, reached the relay.
    pub fn arrivals(&self, method: &str, path_part: &str) -> Vec<Instant> {
        let state = self.shared.state.lock();
        let matching = state.arrivals.iter().filter(|arrival| is_match(&arrival.first_line, method, path_part));
        matching.map(|arrival| arrival.at).collect()
    }

    /// Lets all that is held go on.
    pub fn release(&self) {
        let mut state = self.shared.state.lock();
        state.stalled_watches.clear();
        state.is_cut_off = false;
        state.releases += 1;
        self.shared.released.notify_all();
    }
}

fn write_kubeconfig(project: &Project, listener: &TcpListener) -> PathBuf {
    let address = listener.local_addr().expect("an address");
    let config = json!({
        "current-context": "relay",
        "clusters": [{"name": "relay", "cluster": {"server": format!("http://{address}")}}],
        "users": [{"name": "relay", "user": {"token": project.identity.token}}],
        "contexts": [{"name": "relay", "context": {"cluster": "relay", "user": "relay", "namespace": project.ns}}],
    });
    project.write(&format!("relay-{}.kubeconfig", address.port()), &config.to_string())
}

impl Shared {
    /// Serves one request. Both connections end with it, so an answer needs no parsing.
    fn serve(&self, connection: &Arc<TcpStream>) -> io::Result<()> {
        let mut client = &**connection;
        let (first_line, request) = read_request(client, &self.token)?;
        let (fault, releases) = {
            let mut state = self.state.lock();
            let client = Arc::downgrade(connection);
            state.arrivals.push(Arrival { first_line: first_line.clone(), at: Instant::now(), client });
            if state.is_cut_off {
                self.released.wait_while(&mut state, |state| state.is_cut_off);
                return Ok(());
            }
            let matches = |rule: &mut Rule| is_match(&first_line, &rule.method, &rule.path_part);
            let rule = state.rules.extract_if(.., matches).next();
            (rule.map(|rule| rule.fault), state.releases)
        };
        let hold = || self.released.wait_while(&mut self.state.lock(), |state| state.releases == releases);
        match fault {
            Some(Fault::Answer(code)) => return answer(client, code, "", status(code)),
            Some(Fault::Throttle(seconds)) => {
                return answer(client, 429, &format!("Retry-After: {seconds}\r\n"), status(429));
            }
            Some(Fault::ExpireWatch) => {
                return answer(client, 200, "", json!({"type": "ERROR", "object": status(410)}));
            }
            Some(Fault::EndWatch) => return client.write_all(b"HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n"),
            Some(Fault::HoldRequest) => hold(),
            _ => {}
        }
        let name = ServerName::try_from("127.0.0.1").map_err(io::Error::other)?;
        let connection = ClientConnection::new(self.tls.clone(), name).map_err(io::Error::other)?;
        let socket = TcpStream::connect(&self.server)?;
        socket.set_nodelay(true)?;
        let mut server = StreamOwned::new(connection, socket);
        server.write_all(&request)?;
        let is_stalled = |state: &mut State| {
            state.is_cut_off || state.stalled_watches.iter().any(|part| is_watch(&first_line, part))
        };
        let mut buffer = [0; 16 * 1024];
        loop {
            let length = server.read(&mut buffer)?;
            match fault {
                _ if length == 0 => return Ok(()),
                Some(Fault::LoseAnswer) => return Ok(()),
                Some(Fault::HoldAnswer) => hold(),
                _ => self.released.wait_while(&mut self.state.lock(), is_stalled),
            }
            client.write_all(&buffer[..length])?;
        }
    }
}

fn status(code: u16) -> Value {
    json!({"kind": "Status", "status": "Failure", "code": code, "message": "spoilt"})
}

fn answer(mut client: &TcpStream, code: u16, headers: &str, body: Value) -> io::Result<()> {
    client.write_all(format!("HTTP/1.1 {code} Spoilt\r\nConnection: close\r\n{headers}\r\n{body}\n").as_bytes())
}

/// The first line, and the whole request as it is to be passed on. A request that takes the relay for an HTTP proxy
/// gets `token`, since the operator sends none to a plain server on another host.
fn read_request(client: &TcpStream, token: &str) -> io::Result<(String, Vec<u8>)> {
    let mut reader = BufReader::new(client);
    let mut head = Vec::new();
    for line in reader.by_ref().lines() {
        match line? {
            line if line.is_empty() => break,
            line => head.push(line),
        }
    }
    if head.first().is_some_and(|line| line.contains(" http://")) {
        head.push(format!("Authorization: Bearer {token}"));
    }
    let length = head.iter().find_map(|line| line.to_lowercase().strip_prefix("content-length: ")?.parse().ok());
    let mut request = format!("{}\r\nConnection: close\r\n\r\n", head.join("\r\n")).into_bytes();
    reader.take(length.unwrap_or(0)).read_to_end(&mut request)?;
    Ok((head.into_iter().next().ok_or(io::ErrorKind::UnexpectedEof)?, request))
}
