//! `wait_for` on ports.

use std::io::Write;
use std::net::{TcpListener, TcpStream};

use rolecall_engine::Outcome;

use crate::play::Play;

fn listening() -> (TcpListener, Play) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let play = Play::new().with("number", listener.local_addr().unwrap().port());
    (listener, play)
}

#[test]
fn a_port_is_awaited_until_it_greets_and_until_it_closes() {
    let (listener, play) = listening();
    let tasks = "
    - wait_for: {port: '{{ number }}', search_regex: ^ready, sleep: 0}
    - wait_for: {port: '{{ number }}', state: stopped, sleep: 0}
";
    let outcome = play.run_with(tasks, move |_| {
        for greeting in ["starting\n", "hello\nready\n"] {
            listener.accept().unwrap().0.write_all(greeting.as_bytes()).unwrap();
        }
    });
    assert!(matches!(outcome, Outcome::Succeeded), "{outcome:?}");
    play.fails("    - wait_for: {port: '{{ number }}', timeout: 1}", "Timeout when waiting for 127.0.0.1:");
}

#[test]
#[cfg(target_os = "linux")]
fn a_port_with_a_connection_is_not_drained() {
    let (listener, play) = listening();
    let task = |more: &str| format!("    - wait_for: {{port: '{{{{ number }}}}', state: drained, timeout: 1, {more}}}");
    play.succeeds(&task(""));
    let _open = (TcpStream::connect(listener.local_addr().unwrap()).unwrap(), listener.accept().unwrap());
    play.fails(&task(""), "to drain");
    play.succeeds(&task("exclude_hosts: [127.0.0.1]"));
}
