//! A relay on loopback that puts the API server a round trip away. It passes bytes on, and so TLS and HTTP as they are.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::mpsc;
use std::time::{Duration, Instant};
use std::{fs, thread};

use rolecall_tests::{Identity, Project};

/// About that from one region to the next.
pub const ROUND_TRIP: Duration = Duration::from_millis(20);

/// Starts a relay, and gives the project's identity with a kubeconfig that leads through it.
pub fn distant_identity(project: &Project) -> Identity {
    let listener = TcpListener::bind("127.0.0.1:0").expect("a free port");
    let (url, address) = (project.cluster.url(), listener.local_addr().expect("an address"));
    let direct = fs::read_to_string(&project.identity.kubeconfig).expect("a readable kubeconfig");
    let kubeconfig = project.write("distant.kubeconfig", &direct.replace(url, &format!("https://{address}")));
    let server = url.trim_start_matches("https://").to_owned();
    // An operator that is stopped leaves broken connections, which are no concern here.
    thread::spawn(move || listener.incoming().flatten().for_each(|client| drop(connect(client, &server))));
    Identity { kubeconfig, ..project.identity.clone() }
}

fn connect(client: TcpStream, server: &str) -> io::Result<()> {
    let server = TcpStream::connect(server)?;
    // TCP's own handshake would have taken a round trip.
    let open_at = Instant::now() + ROUND_TRIP;
    forward(client.try_clone()?, server.try_clone()?, open_at)?;
    forward(server, client, open_at)
}

fn forward(mut source: TcpStream, mut sink: TcpStream, open_at: Instant) -> io::Result<()> {
    sink.set_nodelay(true)?;
    let (sender, under_way) = mpsc::channel();
    thread::spawn(move || {
        let mut buffer = vec![0; 64 * 1024];
        while let Ok(length @ 1..) = source.read(&mut buffer)
            && sender.send((Instant::now().max(open_at) + ROUND_TRIP / 2, buffer[..length].to_vec())).is_ok()
        {}
    });
    thread::spawn(move || {
        for (due, bytes) in under_way {
            thread::sleep(due.saturating_duration_since(Instant::now()));
            sink.write_all(&bytes)?;
        }
        sink.shutdown(Shutdown::Write)
    });
    Ok(())
}
