//! `k8s_cluster_info`: the server's version and kinds, and how it is reached.

use rolecall_engine::{ArgSpec, Args, Context, ModuleResult, Param};
use rolecall_template::{Map, Value, map};

use crate::{Access, connection_params};

/// The server is always asked, which takes one request, so `invalidate_cache` has nothing to do.
pub(crate) fn spec() -> ArgSpec {
    ArgSpec::new(connection_params().into_iter().chain([Param::bool("invalidate_cache")])).check_mode()
}

pub(crate) fn run(args: &Args, context: &Context<'_>) -> ModuleResult {
    let access = Access::new(args, context)?;
    let cluster = access.cluster();
    let (kinds, version) = cluster.block_on(futures::future::try_join(cluster.all_kinds(), cluster.version()))?;
    let list = |texts: &[String]| texts.iter().map(String::as_str).collect::<Value>();
    let mut apis = Map::new();
    for kind in kinds.iter() {
        let description = map! {
            "categories" => list(&kind.categories), "name" => &*kind.plural, "namespaced" => kind.namespaced,
            "preferred" => kind.preferred, "short_names" => list(&kind.short_names),
            "singular_name" => if kind.singular.is_empty() { kind.kind.to_lowercase() } else { kind.singular.clone() },
        };
        apis.child_mut(&kind.api_version).insert(&*kind.kind, description);
    }
    let config = cluster.config();
    let connection = map! {
        "cert_file" => config.and_then(|config| config.user.certificate.file.as_deref()),
        "host" => config.map(|config| config.server.to_string().trim_end_matches('/').to_owned()),
        "password" => Value::None,
        "proxy" => args.get("proxy"),
        "ssl_ca_cert" => args.path("ca_cert").or_else(|| config?.authority.file.as_deref()),
        "username" => config.and_then(|config| Some(config.user.basic.as_ref().or(config.address_user.as_ref())?.0.as_str())),
        "verify_ssl" => config.is_none_or(|config| !config.is_insecure),
    };
    let version = map! { "client" => env!("CARGO_PKG_VERSION"), "server" => map! { "kubernetes" => version } };
    Ok(map! { "changed" => false, "apis" => apis, "connection" => connection, "version" => version })
}
