//! A stand-in for a kubelet, which answers exec and log calls for one project's pods.
//!
//! It runs no containers. A command runs on this machine, in the project's folder, with the pod's and the
//! container's names in `POD` and `CONTAINER`. A log is the request's path and query, each on a line.

use std::io::{ErrorKind, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Sender, TryRecvError};
use std::thread;
use std::time::Duration;

use percent_encoding::percent_decode_str;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ServerConfig, ServerConnection, StreamOwned};
use serde_json::{Value, json};
use tungstenite::protocol::frame::coding::CloseCode;
use tungstenite::protocol::{CloseFrame, Role};
use tungstenite::{Message, WebSocket};

use crate::Project;

type Stream = StreamOwned<ServerConnection, TcpStream>;
type Outcome = Result<(), Box<dyn std::error::Error>>;

/// The channels of Kubernetes' streaming protocol, which each message starts with.
const STDIN: u8 = 0;
const STDOUT: u8 = 1;
const STDERR: u8 = 2;
const STATUS: u8 = 3;
const CLOSE: u8 = 255;
/// How long a command's output may wait while its input is listened for.
const TURN: Duration = Duration::from_millis(5);

/// A node of one project. It stops listening when dropped.
pub struct Node<'a> {
    project: &'a Project,
    address: SocketAddr,
    stopped: Arc<AtomicBool>,
}

impl<'a> Node<'a> {
    /// Starts listening on loopback, and registers the node under the name of the project's namespace.
    pub fn start(project: &'a Project) -> Self {
        let certificate = CertificateDer::from_pem_file(project.cluster.certificate()).expect("a certificate");
        let key = PrivateKeyDer::from_pem_file(project.cluster.certificate_key()).expect("a key");
        #[expect(deprecated, reason = "loopback needs no post-quantum key exchange")]
        let tls = ServerConfig::builder_with_provider(Arc::new(rustls::crypto::ring::default_provider()));
        let tls = tls.with_safe_default_protocol_versions().expect("ring has them");
        let tls = tls.with_no_client_auth().with_single_cert(vec![certificate], key);
        let tls = Arc::new(tls.expect("the key fits the certificate"));
        let listener = TcpListener::bind("127.0.0.1:0").expect("a free port");
        let address = listener.local_addr().expect("a bound address");
        let status = json!({
            "addresses": [{"type": "InternalIP", "address": address.ip()}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": address.port()}},
        });
        project
            .cluster
            .create(&json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": project.ns}, "status": status}));
        let stopped = Arc::new(AtomicBool::new(false));
        let (stop, namespace, home) = (stopped.clone(), project.ns.clone(), project.home().to_owned());
        thread::spawn(move || {
            for socket in listener.incoming().flatten().take_while(|_| !stop.load(Ordering::SeqCst)) {
                let stream = StreamOwned::new(ServerConnection::new(tls.clone()).expect("a TLS session"), socket);
                let (namespace, home) = (namespace.clone(), home.clone());
                // A caller that hangs up is the caller's to report.
                thread::spawn(move || drop(serve(stream, &namespace, &home)));
            }
        });
        Self { project, address, stopped }
    }

    /// Creates a running pod on this node, with the label `app: NAME`.
    #[track_caller]
    pub fn pod(&self, name: &str, containers: &[&str]) -> Value {
        let containers: Value =
            containers.iter().map(|name| json!({"name": name, "image": "example.com/a:1"})).collect();
        let spec = json!({"nodeName": self.project.ns, "containers": containers});
        let pod = self.project.add("Pod", name, json!({"metadata": {"labels": {"app": name}}, "spec": spec}));
        self.project.cluster.mark_ready(&pod)
    }
}

impl Drop for Node<'_> {
    fn drop(&mut self) {
        self.stopped.store(true, Ordering::SeqCst);
        // The listener looks at the flag when a caller comes.
        drop(TcpStream::connect(self.address));
    }
}

fn serve(mut stream: Stream, namespace: &str, home: &Path) -> Outcome {
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") {
        let mut byte = [0];
        stream.read_exact(&mut byte)?;
        head.push(byte[0].into());
    }
    let header = |name: &str| {
        head.lines().filter_map(|line| line.split_once(": ")).find(|(key, _)| key.eq_ignore_ascii_case(name))
    };
    let target = head.split(' ').nth(1).unwrap_or_default();
    let (path, query) = target.split_once('?').unwrap_or((target, ""));
    let (status, body) = match (&path.split('/').collect::<Vec<_>>()[..], header("Sec-WebSocket-Key")) {
        (["", "containerLogs", ..], _) => ("200 OK", format!("{path}\n{query}\n")),
        (["", "exec", ns, pod, container], Some((_, key))) if *ns == namespace => {
            let version = if head.contains("v5.channel.k8s.io") { 5 } else { 4 };
            let accept = tungstenite::handshake::derive_accept_key(key.as_bytes());
            write!(
                stream,
                "HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n\
                Sec-WebSocket-Accept: {accept}\r\nSec-WebSocket-Protocol: v{version}.channel.k8s.io\r\n\r\n"
            )?;
            return exec(stream, command(query).current_dir(home).env("POD", pod).env("CONTAINER", container));
        }
        _ => ("404 Not Found", String::new()),
    };
    write!(stream, "HTTP/1.1 {status}\r\nConnection: close\r\nContent-Length: {}\r\n\r\n{body}", body.len())?;
    Ok(stream.flush()?)
}

fn command(query: &str) -> Command {
    let words = query.split('&').filter_map(|pair| pair.strip_prefix("command=")).map(|word| word.replace('+', " "));
    let mut words = words.map(|word| percent_decode_str(&word).decode_utf8_lossy().into_owned());
    let mut command = Command::new(words.next().unwrap_or_default());
    let input = if query.split('&').any(|pair| pair == "input=1") { Stdio::piped() } else { Stdio::null() };
    command.args(words).stdin(input).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

fn exec(stream: Stream, command: &mut Command) -> Outcome {
    stream.sock.set_read_timeout(Some(TURN))?;
    let mut socket = WebSocket::from_raw_socket(stream, Role::Server, None);
    let status = match command.spawn() {
        Ok(mut child) => {
            if relay(&mut socket, &mut child).is_err() {
                child.kill()?;
            }
            match child.wait()?.code() {
                Some(0) => json!({"status": "Success"}),
                code => {
                    let cause = json!({"reason": "ExitCode", "message": code.unwrap_or(-1).to_string()});
                    json!({"status": "Failure", "reason": "NonZeroExitCode", "details": {"causes": [cause]}})
                }
            }
        }
        Err(error) => {
            json!({"status": "Failure", "reason": "InternalError", "message": format!("exec failed: {error}")})
        }
    };
    socket.send(Message::binary([&[STATUS], status.to_string().as_bytes()].concat()))?;
    socket.close(Some(CloseFrame { code: CloseCode::Normal, reason: "".into() }))?;
    // Closing a socket with unread input resets it, and the status could be lost.
    socket.get_ref().sock.set_read_timeout(Some(crate::patience()))?;
    while socket.read().is_ok() {}
    Ok(())
}

/// Passes input and output along until the command has closed its output.
fn relay(socket: &mut WebSocket<Stream>, child: &mut Child) -> Outcome {
    let (sender, outputs) = mpsc::channel();
    pump(STDOUT, child.stdout.take().ok_or("no output")?, sender.clone());
    pump(STDERR, child.stderr.take().ok_or("no error output")?, sender);
    loop {
        match outputs.try_recv() {
            Ok(message) => socket.send(Message::binary(message))?,
            Err(TryRecvError::Disconnected) => return Ok(()),
            Err(TryRecvError::Empty) => match socket.read().map(Message::into_data).as_deref() {
                Ok([STDIN, data @ ..]) => drop(child.stdin.as_mut().map(|input| input.write_all(data))),
                Ok([CLOSE, STDIN]) => child.stdin = None,
                Ok(_) => {}
                Err(tungstenite::Error::Io(error)) if error.kind() == ErrorKind::WouldBlock => {}
                Err(error) => return Err(error.to_string().into()),
            },
        }
    }
}

fn pump(channel: u8, mut source: impl Read + Send + 'static, sender: Sender<Vec<u8>>) {
    thread::spawn(move || {
        let mut buffer = [0; 1 << 15];
        while let Ok(count @ 1..) = source.read(&mut buffer)
            && sender.send([&[channel], &buffer[..count]].concat()).is_ok()
        {}
    });
}
