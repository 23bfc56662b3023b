//! `uri`, `get_url` and the `url` lookup.

use std::net::TcpListener;
use std::os::unix::net::UnixListener;
use std::sync::Arc;

use rolecall_engine::{Interruption, Outcome};
use rustls::pki_types::PrivateKeyDer;
use rustls::server::WebPkiClientVerifier;

use crate::play::Play;
use crate::server;

fn play() -> Play {
    Play::new().with("base", server::start(None))
}

#[test]
fn each_body_format_reaches_the_server() {
    let play = play();
    play.write("upload.txt", "hi");
    play.succeeds(
        r#"
    - {uri: {url: "{{ base }}/echo", method: post, body: {a: [1]}, body_format: json}, register: json}
    - {uri: {url: "{{ base }}/echo", method: PUT, body: {a: [1, b c], d: é}, body_format: form-urlencoded}, register: form}
    - {uri: {url: "{{ base }}/echo", method: DELETE, src: upload.txt, headers: {Content-type: text/x}}, register: file}
    - uri: {url: "{{ base }}/echo", method: POST, body: {a: b, f: {filename: upload.txt}}, body_format: form-multipart}
      register: parts
    - {uri: {url: "{{ base }}/echo", body_format: json}, register: empty}
    - assert:
        that:
          - json.json.body | from_json == dict(a=[1]) and json.json.headers['content-type'] == 'application/json'
          - json.json.method == 'POST' and json.status == 200 and json is not changed and json.content is undefined
          - form.json.body == 'a=1&a=b+c&d=%C3%A9'
          - file.json.body == 'hi' and file.json.headers['content-type'] == 'text/x'
          - parts.json.body is search('name="a"\s+b\s') and parts.json.body is search('filename="upload.txt"[^=]+aGk=')
          - empty.json.body == 'null' and empty.json.headers['user-agent'] == 'ansible-httpget'
"#,
    );
}

#[test]
fn a_failure_keeps_the_status_and_the_answer() {
    let closed = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    play().with("closed", closed.to_string()).succeeds(
        r#"
    - {uri: {url: "{{ base }}/missing"}, register: missing, ignore_errors: true}
    - {uri: {url: "{{ base }}/missing", status_code: "200,404"}}
    - {uri: {url: "http://{{ closed }}"}, register: refused, ignore_errors: true}
    - {uri: {url: "{{ base }}/a b", status_code: -1}}
    - {uri: {url: "{{ base }}/silent", timeout: 1}, register: silent, ignore_errors: true}
    - assert:
        that:
          - "missing.msg == 'Status code was 404 and not [200]: HTTP Error 404: Not Found'"
          - missing.json.why == 'gone'
          - refused.status == -1 and 'Connection refused' in refused.msg
          - silent.status == -1 and 'timed out' in silent.msg
"#,
    );
}

#[test]
fn redirects_follow_the_policy_and_carry_cookies() {
    play().succeeds(
        r#"
    - {uri: {url: "{{ base }}/moved", headers: {A: a, B: b}, unredirected_headers: [b]}, register: got}
    - {uri: {url: "{{ base }}/moved", method: POST, status_code: 302}, register: held}
    - {uri: {url: "{{ base }}/moved", method: POST, body: x, follow_redirects: all}, register: turned}
    - {uri: {url: "{{ base }}/kept", method: POST, body: x, follow_redirects: true}, register: kept}
    - {uri: {url: "{{ base }}/circle", status_code: 302}}
    - assert:
        that:
          - got.redirected and got.url == base ~ '/echo' and got.cookies == dict(session='1')
          - got.json.headers.cookie == 'session=1' and got.json.headers.a == 'a' and 'b' not in got.json.headers
          - held.location == base ~ '/echo' and not held.redirected
          - turned.json.method == 'GET' and turned.json.body == ''
          - kept.json.method == 'POST' and kept.json.body == 'x'
"#,
    );
}

#[test]
fn credentials_wait_for_a_challenge_unless_forced() {
    let play = play();
    play.write("netrc", "machine other login no password no\nmachine 127.0.0.1\n  login u\n  password p\n");
    play.succeeds(
        r#"
    - {uri: {url: "{{ base }}/echo", user: u, password: p}, register: unasked}
    - {uri: {url: "{{ base }}/echo", user: u, password: p, force_basic_auth: true}, register: forced}
    - {uri: {url: "{{ base | replace('//', '//u:p@') }}/basic"}, register: asked}
    - {uri: {url: "{{ base }}/echo"}, environment: {NETRC: "{{ playbook_dir }}/netrc"}, register: netrc}
    - {uri: {url: "{{ base }}/digest", user: u, password: p}, register: digest}
    - assert:
        that:
          - "'authorization' not in unasked.json.headers"
          - "[forced, asked, netrc] | map(attribute='json.headers.authorization') | unique == ['Basic dTpw']"
          - (('u:a, b:p' | md5) ~ ':n:' ~ ('GET:/digest' | md5)) | md5 in digest.json.headers.authorization
"#,
    );
}

#[test]
fn a_proxy_gets_the_whole_url_and_a_socket_stands_in_for_the_host() {
    let play = play().with("target", server::start(None));
    let socket = UnixListener::bind(play.path("socket")).unwrap();
    std::thread::spawn(move || server::serve(socket.accept()?.0));
    play.succeeds(
        r#"
    - {uri: {url: "{{ target }}/x?y"}, environment: {http_proxy: "{{ base }}", no_proxy: ""}, register: proxied}
    - {uri: {url: "{{ target }}/x"}, environment: {http_proxy: "{{ base }}", no_proxy: 127.0.0.1}, register: exempt}
    - {uri: {url: "{{ target }}/x", use_proxy: false}, environment: {http_proxy: "{{ base }}", no_proxy: ""}, register: direct}
    - {uri: {url: "{{ target }}/x", unix_socket: socket}, register: local}
    - assert:
        that:
          - proxied.json.path == target ~ '/x?y' and proxied.json.headers.host in target
          - exempt.json.path == '/x' and direct.json.path == '/x' and local.json.path == '/x'
"#,
    );
}

#[test]
fn tls_checks_the_server_and_presents_the_client() {
    let [own, client] = ["127.0.0.1", "client"].map(|name| rcgen::generate_simple_self_signed([name.into()]).unwrap());
    #[expect(deprecated, reason = "loopback needs no post-quantum key exchange")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let mut clients = rustls::RootCertStore::empty();
    clients.add(client.cert.der().clone()).unwrap();
    let config = rustls::ServerConfig::builder_with_provider(provider.clone())
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_client_cert_verifier(
            WebPkiClientVerifier::builder_with_provider(clients.into(), provider).build().unwrap(),
        )
        .with_single_cert(vec![own.cert.der().clone()], PrivateKeyDer::Pkcs8(own.signing_key.serialize_der().into()));
    let play = Play::new().with("base", server::start(Some(config.unwrap())));
    play.write("ca", own.cert.pem());
    play.write("cert", client.cert.pem());
    play.write("key", client.signing_key.serialize_pem());
    play.write("wrong", own.signing_key.serialize_pem());
    let request = |options: &str| format!("    - uri: {{url: '{{{{ base }}}}/echo', {options}}}");
    play.succeeds(&request("ca_path: ca, client_cert: cert, client_key: key"));
    play.succeeds(&request("validate_certs: false, client_cert: cert, client_key: key"));
    play.fails(&request(""), "CERTIFICATE_VERIFY_FAILED");
    play.fails(&request("ca_path: ca"), "Status code was -1");
    play.fails(&request("ca_path: ca, client_cert: cert, client_key: wrong"), "cannot use client_key");
    play.succeeds(
        &request("ca_path: ca, client_cert: cert, client_key: key, return_content: true").replace("echo", "unsized"),
    );
    let trusting = |variable: &str| {
        let environment = format!("{{{variable}: '{}'}}", play.path("bundle").display());
        format!("{}\n      environment: {environment}", request("client_cert: cert, client_key: key"))
    };
    play.write("bundle", client.cert.pem());
    play.fails(&trusting("SSL_CERT_FILE"), "CERTIFICATE_VERIFY_FAILED");
    play.write("bundle", format!("-----BEGIN CERTIFICATE-----\n?\n-----END CERTIFICATE-----\n{}", own.cert.pem()));
    play.succeeds(&trusting("SSL_CERT_FILE"));
    play.fails(&request("ciphers: [x]"), "'ciphers' is not supported");
}

#[test]
fn downloads_are_checked_and_not_repeated() {
    let play = play();
    play.succeeds(
        r#"
    - {get_url: {url: "{{ base }}/file", dest: got, mode: "0600"}, register: first}
    - {get_url: {url: "{{ base }}/file", dest: got}, register: again}
    - {get_url: {url: "{{ base }}/file", dest: got, force: true}, register: forced}
    - {get_url: {url: "{{ base }}/file", dest: ., checksum: "sha256:{{ base }}/sums"}, register: named}
    - {get_url: {url: "{{ base }}/file", dest: bad, checksum: "md5:00"}, register: bad, ignore_errors: true}
    - {get_url: {url: "{{ base }}/missing", dest: bad}, register: missing, ignore_errors: true}
    - {get_url: {url: "{{ base }}/file", dest: bad}, check_mode: true, register: checked}
    - {uri: {url: "{{ base }}/packed", dest: unpacked}, register: saved}
    - {unarchive: {src: "{{ base }}/archive", dest: ., remote_src: true}}
    - assert:
        that:
          - first is changed and first.mode == '0600' and saved is changed and checked is changed
          - again is not changed and again.status_code == 304 and forced is not changed
          - "'did not match' in bad.msg and missing.status_code == 404"
          - query('url', base ~ '/file', use_proxy=false) == ['one', 'two']
"#,
    );
    assert_eq!(["got", "offered.txt", "unpacked"].map(|name| play.read(name)), [server::FILE; 3]);
    let mut left: Vec<_> = play.path("").read_dir().unwrap().map(|entry| entry.unwrap().file_name()).collect();
    left.sort();
    assert_eq!(left, ["got", "inner", "offered.txt", "unpacked"]);
}

#[test]
fn a_server_can_neither_steer_the_task_nor_fill_memory() {
    let play = play();
    play.succeeds(
        r#"
    - {uri: {url: "{{ base }}/meddling"}, register: answer}
    - assert: {that: answer.x_plain == 'kept' and answer.ansible_facts is undefined and not group_names}
"#,
    );
    play.fails(r#"    - uri: {url: "{{ base }}/endless", return_content: true}"#, "size limit");
}

#[test]
fn cancelling_a_run_ends_its_request() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let play = Play::new().with("address", listener.local_addr().unwrap().to_string());
    let mut held = None;
    let outcome = play.run_with(r#"    - uri: {url: "http://{{ address }}", timeout: 3600}"#, |control| {
        held = Some(listener.accept().unwrap());
        control.cancel();
    });
    assert!(matches!(outcome, Outcome::Interrupted(Interruption::Cancelled)), "{outcome:?}");
}

#[test]
fn only_a_request_that_may_change_something_keeps_the_run_from_giving_way() {
    for (method, gives_way) in [("GET", true), ("POST", false)] {
        let play = play().with("method", method);
        play.options.control.ask_to_give_way();
        let tasks = "    - uri: {url: '{{ base }}', method: '{{ method }}'}\n    - wait_for: {timeout: 0}";
        assert_eq!(matches!(play.run_with(tasks, |_| {}), Outcome::Interrupted(Interruption::GaveWay)), gives_way);
    }
}

#[test]
fn a_role_sets_the_url_lookups_options_by_variables_and_a_spec_does_not() {
    let tasks = |agent: &str| {
        format!(
            r#"
    - assert: {{that: "(lookup('url', base ~ '/echo') | from_json).headers['user-agent'] == '{agent}'"}}
      vars: {{ansible_lookup_url_agent: of-the-role}}
"#
        )
    };
    play().succeeds(&tasks("of-the-role"));
    let of_spec = rolecall_template::Text::new("of-the-spec", rolecall_template::Origin::Spec);
    play().with("ansible_lookup_url_agent", of_spec).succeeds(&tasks("ansible-httpget"));
}
