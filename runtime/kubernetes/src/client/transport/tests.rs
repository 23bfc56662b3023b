use std::path::Path;

use rcgen::{CertifiedKey, KeyPair};
use rustls::pki_types::PrivateKeyDer;
use rustls::server::WebPkiClientVerifier;
use rustls::{RootCertStore, ServerConfig};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;

use super::*;
use crate::Cluster;
use crate::client::config::{KubeconfigText, from_kubeconfigs};

/// Answers each request with its own head, or with 401 if that has the word `stale`.
async fn echo(stream: impl AsyncRead + AsyncWrite + Unpin) -> std::io::Result<()> {
    let (mut stream, mut heard) = (BufReader::new(stream), String::new());
    while stream.read_line(&mut heard).await? > "\r\n".len() {}
    let code = if heard.contains("stale") { 401 } else { 200 };
    stream.write_all(format!("HTTP/1.1 {code} So\r\nconnection: close\r\n\r\n{heard}").as_bytes()).await?;
    // Like many a small server, it closes without ending TLS first.
    stream.flush().await
}

async fn server(tls: Option<TlsAcceptor>) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap().to_string();
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            match &tls {
                Some(tls) => match tls.accept(stream).into_fallible().await {
                    Ok(stream) => drop(echo(stream).await),
                    // Closing with unread bytes would reset the connection, and lose the alert.
                    Err((_, mut stream)) => drop(tokio::io::copy(&mut stream, &mut tokio::io::sink()).await),
                },
                None => drop(echo(stream).await),
            }
        }
    });
    address
}

fn certificate(name: &str) -> CertifiedKey<KeyPair> {
    rcgen::generate_simple_self_signed([name.to_owned()]).unwrap()
}

fn acceptor(own: &CertifiedKey<KeyPair>, client: &CertifiedKey<KeyPair>) -> Option<TlsAcceptor> {
    #[expect(deprecated, reason = "it is the provider of the binary")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let mut clients = RootCertStore::empty();
    clients.add(client.cert.der().clone()).unwrap();
    let verifier = WebPkiClientVerifier::builder_with_provider(clients.into(), provider.clone()).build().unwrap();
    let builder = ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions().unwrap();
    let key = PrivateKeyDer::Pkcs8(own.signing_key.serialize_der().into());
    let config = builder.with_client_cert_verifier(verifier).with_single_cert(vec![own.cert.der().clone()], key);
    Some(Arc::new(config.unwrap()).into())
}

fn connect(folder: &Path, cluster: &str, user: &str) -> Cluster {
    let text = format!(
        "{{current-context: a, contexts: [{{name: a, context: {{cluster: a, user: a}}}}], \
         clusters: [{{name: a, cluster: {{{cluster}}}}}], users: [{{name: a, user: {{{user}}}}}]}}"
    );
    let config = from_kubeconfigs(&[KubeconfigText::of_file(folder.join("config"), text)], None).unwrap();
    Cluster::from_config(config).unwrap()
}

async fn heard(cluster: &Cluster) -> Result<String> {
    Ok(String::from_utf8_lossy(&cluster.send(&crate::Request::get("/version")).await?.body).into_owned())
}

/// A plugin that prints the file `status`, and counts its runs in `runs`.
const PLUGIN: &str = r#"exec: {apiVersion: v, command: sh, args: [-c, 'echo >>runs; printf %s "{apiVersion: v, status: $(cat status)}"']}"#;

#[tokio::test]
async fn a_request_has_the_servers_prefix_an_agent_a_user_and_whom_it_acts_as() {
    let cluster = format!("server: 'http://{}/below/'", server(None).await);
    let user = "username: me, password: p@ss, as: you, as-groups: [a, b], as-user-extra: {a.io/b: [c]}";
    let head = heard(&connect("/".as_ref(), &cluster, user)).await.unwrap();
    for part in [
        "GET /below/version ",
        "user-agent: ansible-operator/v",
        "authorization: Basic bWU6cEBzcw==",
        "impersonate-user: you",
        "impersonate-group: a\r\nimpersonate-group: b",
        "impersonate-extra-a.io%2fb: c",
    ] {
        assert!(head.contains(part), "{part} in {head}");
    }
}

#[tokio::test]
async fn a_proxy_gets_plain_requests_as_they_are_and_is_asked_for_a_tunnel_for_tls() {
    let through = |scheme: &str, proxy| format!("server: '{scheme}://db.invalid:6443', proxy-url: 'me:p%40ss@{proxy}'");
    let head = heard(&connect("/".as_ref(), &through("http", server(None).await), "")).await.unwrap();
    assert!(head.starts_with("GET http://db.invalid:6443/version ") && head.contains("Basic bWU6cEBzcw=="), "{head}");

    let proxy = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let cluster = connect("/".as_ref(), &through("https", proxy.local_addr().unwrap().to_string()), "token: t");
    let refuse = async {
        let (mut socket, mut head) = (BufReader::new(proxy.accept().await.unwrap().0), String::new());
        while socket.read_line(&mut head).await.unwrap() > "\r\n".len() {}
        socket.write_all(b"HTTP/1.1 407 No\r\n\r\n").await.unwrap();
        head
    };
    let (head, outcome) = tokio::join!(refuse, heard(&cluster));
    assert!(head.starts_with("CONNECT db.invalid:6443 ") && head.contains("Basic bWU6cEBzcw=="), "{head}");
    assert!(outcome.unwrap_err().is_handshake_refused());
}

#[tokio::test]
async fn a_token_file_is_read_again_when_it_is_refused_or_old_and_a_bad_one_changes_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let write = |text| std::fs::write(folder.path().join("token"), text).unwrap();
    write("stale\n");
    let cluster = connect(folder.path(), &format!("server: 'http://{}'", server(None).await), "tokenFile: token");
    assert_eq!(heard(&cluster).await.unwrap_err().status(), Some(StatusCode::UNAUTHORIZED));
    for (text, wait, used) in [("one\n", 0, "one"), ("two", 1, "two"), ("", 1, "two")] {
        write(text);
        tokio::time::pause();
        tokio::time::advance(FILE_LIFETIME * wait).await;
        tokio::time::resume();
        assert!(heard(&cluster).await.unwrap().contains(&format!("Bearer {used}\r\n")));
    }
}

#[tokio::test]
async fn a_plugin_runs_again_only_when_its_token_has_expired_or_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    let write = |status| std::fs::write(folder.path().join("status"), status).unwrap();
    write("{token: old, expirationTimestamp: '2001-01-01T00:00:00Z'}");
    let cluster = connect(folder.path(), &format!("server: 'http://{}'", server(None).await), PLUGIN);
    write("{token: stale}");
    assert_eq!(heard(&cluster).await.unwrap_err().status(), Some(StatusCode::UNAUTHORIZED));
    write("{token: new}");
    for _ in 0..3 {
        assert!(heard(&cluster).await.unwrap().contains("Bearer new"));
    }
    assert_eq!(std::fs::read(folder.path().join("runs")).unwrap().len(), 4);
}

#[tokio::test]
async fn a_gcp_providers_command_runs_when_its_stored_token_is_missing_expired_or_refused() {
    let (folder, cluster) = (tempfile::tempdir().unwrap(), format!("server: 'http://{}'", server(None).await));
    let file = folder.path().join("printed");
    let gcloud = r#"{"credential": {"access_token": "new", "token_expiry": "2999-01-01T00:00:00Z"}}"#;
    for (settings, printed, used) in [
        ("access-token: old, expiry: '2999-01-01T00:00:00Z'", gcloud, "old"),
        ("access-token: old, expiry: 2001-01-01T00:00:00Z", gcloud, "new"),
        ("access-token: stale", gcloud, "new"),
        ("token-key: '{.a.b}'", r#"{"a": {"b": "keyed"}}"#, "keyed"),
        ("", "bare\n", "bare"),
    ] {
        std::fs::write(&file, printed).unwrap();
        let command = format!("cmd-path: cat, cmd-args: '-u {}'", file.display());
        let user = format!("auth-provider: {{name: gcp, config: {{{command}, {settings}}}}}");
        let head = heard(&connect(folder.path(), &cluster, &user)).await.unwrap();
        assert!(head.contains(&format!("Bearer {used}\r\n")), "{settings}: {head}");
    }
}

#[tokio::test]
async fn refused_certificates_fail_at_once_and_renewed_ones_are_taken_up() {
    let (folder, own, client) = (tempfile::tempdir().unwrap(), certificate("db.example"), certificate("me"));
    let write = |name, text: String| std::fs::write(folder.path().join(name), text).unwrap();
    let issue = |pair: &CertifiedKey<KeyPair>| {
        let (certificate, key) = (pair.cert.pem(), pair.signing_key.serialize_pem());
        write("pair", format!("{key}{certificate}"));
        let status = serde_json::json!({"clientCertificateData": certificate, "clientKeyData": key});
        write("status", status.to_string());
    };
    let address = server(acceptor(&own, &client)).await;
    let cluster = format!("server: '{address}', certificate-authority: ca, tls-server-name: db.example");
    for user in ["client-certificate: pair", PLUGIN] {
        write("ca", certificate("db.example").cert.pem());
        issue(&certificate("stranger"));
        let cluster = connect(folder.path(), &cluster, user);
        assert!(heard(&cluster).await.unwrap_err().is_handshake_refused());
        write("ca", own.cert.pem());
        assert!(heard(&cluster).await.unwrap_err().is_handshake_refused());
        issue(&client);
        heard(&cluster).await.unwrap();
    }
}
