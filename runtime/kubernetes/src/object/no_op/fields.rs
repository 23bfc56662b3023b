//! What the API server does to the fields of the built-in kinds that roles write most.
//!
//! A field that is missing here only costs a write, unless it is [`Shape::Whole`]. A wrong one would lose a write, so
//! tests/cluster/restart.rs holds these against a real server.

use rolecall_template::{Map, Value};

use crate::ApiResource;

/// What is stored for a field that is not given. Values are JSON, as the server prints it.
#[derive(Clone, Copy)]
pub(super) enum Unset {
    /// Nothing, or nothing that is known.
    Absent,
    /// Nothing, and the same goes for this empty value.
    Omits(&'static str),
    Default(&'static str),
    /// What follows from the fields beside it.
    Derived(fn(&Map) -> Option<Value>),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Shape {
    Plain,
    Quantity,
    /// A list whose items a strategic patch merges by this field.
    Keyed(&'static str),
    /// A list of texts to which a strategic patch adds.
    Set,
    /// A mapping that a strategic patch replaces.
    Whole,
}

pub(super) struct Field {
    name: &'static str,
    pub(super) unset: Unset,
    pub(super) shape: Shape,
    /// The fields of its value, or of its items.
    inner: &'static [Field],
}

/// The name that stands for every key of a mapping.
const ANY: &str = "*";
const UNKNOWN: Field = of_type("", &[]);

impl Field {
    pub(super) fn child(&self, name: &str) -> &'static Self {
        self.inner.iter().find(|field| field.name == name || field.name == ANY).unwrap_or(&UNKNOWN)
    }

    /// Whether its value is known to have fields, as opposed to keys of the writer's choice.
    pub(super) fn is_struct(&self) -> bool {
        self.inner.first().is_some_and(|field| field.name != ANY)
    }

    const fn or(self, json: &'static str) -> Self {
        Self { unset: Unset::Default(json), ..self }
    }
}

const fn of_type(name: &'static str, inner: &'static [Field]) -> Field {
    Field { name, unset: Unset::Absent, shape: Shape::Plain, inner }
}

const fn default(name: &'static str, json: &'static str) -> Field {
    of_type(name, &[]).or(json)
}

const fn derived(name: &'static str, derive: fn(&Map) -> Option<Value>) -> Field {
    Field { unset: Unset::Derived(derive), ..of_type(name, &[]) }
}

const fn keyed(name: &'static str, key: &'static str, inner: &'static [Field]) -> Field {
    Field { shape: Shape::Keyed(key), ..of_type(name, inner) }
}

const fn omits(name: &'static str, json: &'static str) -> Field {
    Field { unset: Unset::Omits(json), ..of_type(name, &[]) }
}

const fn text(name: &'static str) -> Field {
    omits(name, r#""""#)
}

const fn flag(name: &'static str) -> Field {
    omits(name, "false")
}

const fn mapping(name: &'static str) -> Field {
    omits(name, "{}")
}

const fn quantity(name: &'static str) -> Field {
    Field { shape: Shape::Quantity, ..of_type(name, &[]) }
}

const fn quantities(name: &'static str) -> Field {
    Field { inner: const { &[quantity(ANY)] }, ..mapping(name) }
}

const METADATA: Field = of_type(
    "metadata",
    &[
        mapping("labels"),
        mapping("annotations"),
        keyed("ownerReferences", "uid", &[]),
        Field { shape: Shape::Set, ..omits("finalizers", "[]") },
    ],
);
const PROTOCOL: Field = default("protocol", r#""TCP""#);
const RESOURCES: Field = of_type("resources", &[quantities("limits"), quantities("requests")]).or("{}");
const FIELD_REF: Field = of_type("fieldRef", &[default("apiVersion", r#""v1""#)]);
const RESOURCE_FIELD_REF: Field = of_type("resourceFieldRef", &[quantity("divisor").or(r#""0""#)]);
const FILE_MODE: Field = default("defaultMode", "420");
const HTTP_GET: Field = of_type("httpGet", &[default("scheme", r#""HTTP""#), default("path", r#""/""#)]);
const PROBE: &[Field] = &[
    HTTP_GET,
    omits("initialDelaySeconds", "0"),
    default("timeoutSeconds", "1"),
    default("periodSeconds", "10"),
    default("successThreshold", "1"),
    default("failureThreshold", "3"),
];
const CONTAINER: &[Field] = &[
    keyed("env", "name", &[text("value"), of_type("valueFrom", &[FIELD_REF, RESOURCE_FIELD_REF])]),
    keyed("ports", "containerPort", &[PROTOCOL, text("name")]),
    keyed("volumeMounts", "mountPath", &[flag("readOnly"), text("subPath")]),
    keyed("volumeDevices", "devicePath", &[]),
    RESOURCES,
    of_type("livenessProbe", PROBE),
    of_type("readinessProbe", PROBE),
    of_type("startupProbe", PROBE),
    derived("imagePullPolicy", pull_policy),
    default("terminationMessagePath", r#""/dev/termination-log""#),
    default("terminationMessagePolicy", r#""File""#),
    text("workingDir"),
    flag("stdin"),
    flag("tty"),
];
const DOWNWARD_ITEMS: Field = of_type("items", &[FIELD_REF, RESOURCE_FIELD_REF]);
const VOLUME: &[Field] = &[
    of_type("configMap", &[FILE_MODE]),
    of_type("secret", &[FILE_MODE]),
    of_type("downwardAPI", &[FILE_MODE, DOWNWARD_ITEMS]),
    of_type("projected", &[FILE_MODE, of_type("sources", &[of_type("downwardAPI", &[DOWNWARD_ITEMS])])]),
    of_type("emptyDir", &[text("medium"), quantity("sizeLimit")]),
    of_type("persistentVolumeClaim", &[flag("readOnly")]),
    of_type("hostPath", &[default("type", r#""""#)]),
];
const POD: &[Field] = &[
    keyed("containers", "name", CONTAINER),
    keyed("initContainers", "name", CONTAINER),
    keyed("volumes", "name", VOLUME),
    keyed("imagePullSecrets", "name", &[]),
    keyed("hostAliases", "ip", &[]),
    keyed("topologySpreadConstraints", "topologyKey", &[]),
    of_type("tolerations", &[text("key"), text("operator"), text("value"), text("effect")]),
    mapping("nodeSelector"),
    text("priorityClassName"),
    flag("hostNetwork"),
    flag("hostPID"),
    flag("hostIPC"),
    derived("serviceAccount", |pod| pod.get("serviceAccountName").cloned()),
    default("dnsPolicy", r#""ClusterFirst""#),
    default("restartPolicy", r#""Always""#),
    default("schedulerName", r#""default-scheduler""#),
    default("securityContext", "{}"),
    default("terminationGracePeriodSeconds", "30"),
];
const TEMPLATE: Field = of_type("template", &[METADATA, of_type("spec", POD)]);
const REPLICAS: Field = default("replicas", "1");
const HISTORY: Field = default("revisionHistoryLimit", "10");
const MIN_READY: Field = omits("minReadySeconds", "0");
const DEPLOYMENT: &[Field] = &[
    TEMPLATE,
    REPLICAS,
    HISTORY,
    MIN_READY,
    flag("paused"),
    default("progressDeadlineSeconds", "600"),
    default("strategy", r#"{"type":"RollingUpdate","rollingUpdate":{"maxUnavailable":"25%","maxSurge":"25%"}}"#),
];
const CLAIM: Field = of_type("spec", &[RESOURCES, default("volumeMode", r#""Filesystem""#)]);
const CLAIM_TEMPLATE: &[Field] = &[
    default("apiVersion", r#""v1""#),
    default("kind", r#""PersistentVolumeClaim""#),
    METADATA,
    CLAIM,
    default("status", r#"{"phase":"Pending"}"#),
];
const STATEFUL_SET: &[Field] = &[
    TEMPLATE,
    REPLICAS,
    HISTORY,
    MIN_READY,
    of_type("volumeClaimTemplates", CLAIM_TEMPLATE),
    default("podManagementPolicy", r#""OrderedReady""#),
    default("persistentVolumeClaimRetentionPolicy", r#"{"whenDeleted":"Retain","whenScaled":"Retain"}"#),
    default("updateStrategy", r#"{"type":"RollingUpdate","rollingUpdate":{"partition":0}}"#),
];
const JOB: Field = of_type("spec", &[TEMPLATE]);
const SERVICE: &[Field] = &[
    keyed("ports", "port", &[PROTOCOL, text("name"), derived("targetPort", |port| port.get("port").cloned())]),
    mapping("selector"),
    flag("publishNotReadyAddresses"),
    text("loadBalancerIP"),
];
const BUDGET: &[Field] = &[Field { shape: Shape::Whole, ..of_type("selector", &[mapping("matchLabels")]) }];
const NETWORK_RULE: &[Field] = &[of_type("ports", &[PROTOCOL])];
const SUBJECT: &[Field] = &[derived("apiGroup", subject_group)];
const WEBHOOKS: Field = keyed("webhooks", "name", &[of_type("rules", &[default("scope", r#""*""#)])]);

const RBAC: &str = "rbac.authorization.k8s.io";
const ADMISSION: &str = "admissionregistration.k8s.io";
/// Each by its group, and named as its kind.
const KINDS: &[(&str, Field)] = &[
    ("", of_type("ConfigMap", &[METADATA, mapping("data"), mapping("binaryData")])),
    ("", of_type("Secret", &[METADATA, mapping("data"), default("type", r#""Opaque""#)])),
    ("", of_type("Service", &[METADATA, of_type("spec", SERVICE)])),
    ("", of_type("ServiceAccount", &[METADATA, keyed("secrets", "name", &[])])),
    ("", of_type("PersistentVolumeClaim", &[METADATA, CLAIM])),
    ("", of_type("Pod", &[METADATA, of_type("spec", POD)])),
    ("", of_type("ResourceQuota", &[METADATA, of_type("spec", &[quantities("hard")])])),
    ("apps", of_type("Deployment", &[METADATA, of_type("spec", DEPLOYMENT)])),
    ("apps", of_type("StatefulSet", &[METADATA, of_type("spec", STATEFUL_SET)])),
    ("apps", of_type("DaemonSet", &[METADATA, of_type("spec", &[TEMPLATE, HISTORY, MIN_READY])])),
    ("batch", of_type("Job", &[METADATA, JOB])),
    ("batch", of_type("CronJob", &[METADATA, of_type("spec", &[of_type("jobTemplate", &[METADATA, JOB])])])),
    ("networking.k8s.io", of_type("Ingress", &[METADATA])),
    (
        "networking.k8s.io",
        of_type(
            "NetworkPolicy",
            &[METADATA, of_type("spec", &[of_type("ingress", NETWORK_RULE), of_type("egress", NETWORK_RULE)])],
        ),
    ),
    ("policy", of_type("PodDisruptionBudget", &[METADATA, of_type("spec", BUDGET)])),
    (RBAC, of_type("Role", &[METADATA])),
    (RBAC, of_type("ClusterRole", &[METADATA])),
    (RBAC, of_type("RoleBinding", &[METADATA, of_type("subjects", SUBJECT)])),
    (RBAC, of_type("ClusterRoleBinding", &[METADATA, of_type("subjects", SUBJECT)])),
    (ADMISSION, of_type("ValidatingWebhookConfiguration", &[METADATA, WEBHOOKS])),
    (ADMISSION, of_type("MutatingWebhookConfiguration", &[METADATA, WEBHOOKS])),
];

/// The fields of an object of `kind`, and whether more than its metadata is known.
pub(super) fn of(kind: &ApiResource) -> (&'static Field, bool) {
    const OTHER: Field = of_type("", &[METADATA]);
    let known = KINDS.iter().find(|(group, root)| kind.is(group, root.name));
    known.map_or((&OTHER, false), |(_, root)| (root, true))
}

fn pull_policy(container: &Map) -> Option<Value> {
    let image = container.get_str("image")?;
    let (name, digest) = image.split_once('@').map_or((image, None), |(name, digest)| (name, Some(digest)));
    let tag = name.rsplit('/').next()?.split_once(':').map(|(_, tag)| tag);
    Some(if tag == Some("latest") || tag.or(digest).is_none() { "Always" } else { "IfNotPresent" }.into())
}

fn subject_group(subject: &Map) -> Option<Value> {
    matches!(subject.get_str("kind")?, "User" | "Group").then(|| RBAC.into())
}
