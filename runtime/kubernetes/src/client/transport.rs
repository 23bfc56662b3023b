//! The HTTP client under a cluster.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use http::{HeaderValue, Uri};
use hyper_timeout::TimeoutConnector;
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::Tunnel;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use kube::client::{Body, ConfigExt};
use percent_encoding::percent_decode_str;
use tower::util::Either;
use tower::{BoxError, ServiceBuilder, ServiceExt};

/// A client like kube's own, but without its retries, which repeat creates, and without Nagle's algorithm. That holds
/// the first request of each connection back until the server acknowledges the end of the TLS handshake, which takes
/// Linux 40 ms.
pub(super) fn client(config: &kube::Config) -> kube::Result<kube::Client> {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    let route = match &config.proxy_url {
        Some(proxy) if matches!(proxy.scheme_str(), Some("http" | "https")) => {
            let mut tunnel = Tunnel::new(proxy.clone(), config.rustls_https_connector_with_connector(tcp)?);
            if let Some(credentials) = basic_credentials(proxy) {
                tunnel = tunnel.with_auth(credentials);
            }
            Either::Left(tunnel.map_err(BoxError::from))
        }
        Some(_) => return Err(kube::Error::Service("the proxy's address must start with http:// or https://".into())),
        None => Either::Right(tcp.map_response(Into::into).map_err(BoxError::from)),
    };
    let mut connector = TimeoutConnector::new(config.rustls_https_connector_with_connector(route)?);
    connector.set_connect_timeout(config.connect_timeout);
    connector.set_read_timeout(config.read_timeout);
    connector.set_write_timeout(config.write_timeout);
    let pool: Client<_, Body> = Client::builder(TokioExecutor::new()).pool_timer(TokioTimer::new()).build(connector);
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(config.auth_layer()?)
        .layer(config.extra_headers_layer()?)
        .map_err(BoxError::from)
        .service(pool);
    Ok(kube::Client::new(service, &config.default_namespace))
}

fn basic_credentials(proxy: &Uri) -> Option<HeaderValue> {
    let (user, _) = proxy.authority()?.as_str().rsplit_once('@')?;
    format!("Basic {}", STANDARD.encode(percent_decode_str(user).collect::<Vec<u8>>())).try_into().ok()
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};

    use crate::Cluster;

    #[tokio::test]
    async fn a_proxy_is_asked_for_a_tunnel_with_its_credentials() {
        let proxy = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let mut config = kube::Config::new("http://cluster.invalid:6443".parse().unwrap());
        config.proxy_url = Some(format!("http://me:p%40ss@{}", proxy.local_addr().unwrap()).parse().unwrap());
        config.root_cert = Some(Vec::new());
        let serve = async {
            let (mut socket, mut heard) = (BufReader::new(proxy.accept().await.unwrap().0), String::new());
            for answer in ["HTTP/1.1 200 OK\r\n\r\n", "HTTP/1.1 200 OK\r\ncontent-length: 1\r\n\r\n7"] {
                while socket.read_line(&mut heard).await.unwrap() > "\r\n".len() {}
                socket.write_all(answer.as_bytes()).await.unwrap();
            }
            heard
        };
        let cluster = Cluster::from_config(config).unwrap();
        let (heard, version) = tokio::join!(serve, cluster.version());
        assert!(heard.starts_with("CONNECT cluster.invalid:6443 ") && heard.contains("Basic bWU6cEBzcw=="), "{heard}");
        assert_eq!(version.unwrap().as_i64(), Some(7));
    }
}
