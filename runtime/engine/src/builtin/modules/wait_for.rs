//! `wait_for`: a port, a file, or just some time.

use std::io::{ErrorKind, Read};
use std::net::{IpAddr, SocketAddr, TcpStream, ToSocketAddrs};
use std::time::{Duration, Instant};

use rolecall_template::regex::{Flags, Regex};
use rolecall_template::{Map, Value, map};

use super::inspect::read_whole;
use crate::builtin::disk::DiskPath;
use crate::builtin::support::{OrFail, Step, fail};
use crate::{ArgSpec, Args, Context, Effects, Module, ModuleError, ModuleResult, Param, ParamType, module};

/// TCP states in the order of their numbers in /proc/net/tcp, from 1.
const TCP_STATES: [&str; 6] = ["ESTABLISHED", "SYN_SENT", "SYN_RECV", "FIN_WAIT1", "FIN_WAIT2", "TIME_WAIT"];
/// A server's greeting is searched no further than this.
const MAX_GREETING_BYTES: usize = 1 << 20;
/// How long a silent server is listened to before the run gets a chance to end.
const READ_SLICE: Duration = Duration::from_millis(100);
/// `sleep: 0` must not spin.
const SHORTEST_SLEEP: Duration = Duration::from_millis(10);

pub(super) fn wait_for() -> impl Module {
    let spec = ArgSpec::new([
        Param::str("host").default("127.0.0.1"),
        Param::int("port"),
        Param::path("path"),
        Param::str("state").choices(&["absent", "drained", "present", "started", "stopped"]).default("started"),
        Param::str("search_regex"),
        Param::int("timeout").default(300),
        Param::int("connect_timeout").default(5),
        Param::int("delay"),
        Param::int("sleep").default(1),
        Param::list("active_connection_states").choices(&TCP_STATES).default(Value::from_iter(TCP_STATES)),
        Param::list("exclude_hosts").elements(ParamType::Str),
        Param::str("msg"),
    ]);
    module(spec, run)
}

pub(super) fn effects(args: &Args) -> Effects {
    (Effects::WAITS | Effects::VOLATILE).with_if(args.get("port").is_some(), Effects::READS_NETWORK)
}

fn seconds(args: &Args, name: &str) -> Duration {
    Duration::from_secs(args.int(name).unwrap_or(0).max(0).unsigned_abs())
}

fn run(args: &Args, context: &Context<'_>) -> ModuleResult {
    let state = args.str("state").unwrap_or_default();
    let port = args.int("port").filter(|port| *port != 0).map(u16::try_from).transpose().or_fail("bad port")?;
    let file = args.str("path").filter(|path| !path.is_empty()).map(|path| DiskPath::new(path, context));
    match (port, &file, state) {
        (Some(_), Some(_), _) => return fail("port and path parameter can not both be passed to wait_for"),
        (_, Some(_), "stopped" | "drained") => {
            return fail(format!("state={state} should only be used for checking a port in the wait_for module"));
        }
        _ if args.get("exclude_hosts").is_some() && state != "drained" => {
            return fail("exclude_hosts should only be with state=drained");
        }
        (None, None, "drained") => return fail("state=drained needs a port"),
        _ => {}
    }
    let pattern =
        args.str("search_regex").map(|pattern| Regex::compile(pattern, Flags { multiline: true, ..Flags::default() }));
    let pattern = pattern.transpose().or_fail("Invalid regular expression")?;
    let wait = Wait { args, context, pattern: pattern.as_deref(), started: Instant::now() };
    context.control().sleep(seconds(args, "delay"))?;

    let host = args.str("host").unwrap_or_default();
    let sought = args.str("search_regex").map(|pattern| format!("search string {pattern} in "));
    let gone = |is_gone: bool| Ok(is_gone.then(Map::new));
    let groups = match (port, &file, state) {
        (None, None, _) => context.control().sleep(seconds(args, "timeout")).map(|()| Map::new())?,
        (None, Some(file), "absent") => wait.until(&format!("{file} to be absent."), || gone(!file.path.exists()))?,
        (None, Some(file), _) => {
            wait.until(&format!("{}{file}", sought.as_deref().unwrap_or("file ")), || wait.in_file(file))?
        }
        (Some(port), _, "absent" | "stopped") => {
            wait.until(&format!("{host}:{port} to stop."), || gone(wait.connect(host, port).is_none()))?
        }
        (Some(_), _, "drained") if !cfg!(target_os = "linux") => {
            return Err(wait.failure("state=drained reads /proc/net/tcp, which only Linux has".into()));
        }
        (Some(port), _, "drained") => {
            wait.until(&format!("{host}:{port} to drain"), || gone(is_drained(host, port, args)))?
        }
        (Some(port), ..) => {
            wait.until(&format!("{}{host}:{port}", sought.unwrap_or_default()), || wait.at_port(host, port))?
        }
    };
    let mut result = map! {
        "state" => state,
        "port" => args.get("port"),
        "search_regex" => args.get("search_regex"),
        "match_groups" => Vec::new(),
        "match_groupdict" => Map::new(),
        "path" => Value::None,
        "elapsed" => wait.started.elapsed().as_secs(),
    };
    result.update(&groups);
    Ok(file.iter().fold(result, |result, file| file.described("path", result)))
}

struct Wait<'a> {
    args: &'a Args,
    context: &'a Context<'a>,
    pattern: Option<&'a Regex>,
    started: Instant,
}

impl Wait<'_> {
    fn time_left(&self) -> Duration {
        seconds(self.args, "timeout").saturating_sub(self.started.elapsed())
    }

    /// Tries until `attempt` gives fields for the result, or the time is up.
    fn until(&self, awaited: &str, attempt: impl Fn() -> Step<Option<Map>>) -> ModuleResult {
        while !self.time_left().is_zero() {
            if let Some(fields) = attempt()? {
                return Ok(fields);
            }
            self.context.control().sleep(seconds(self.args, "sleep").max(SHORTEST_SLEEP).min(self.time_left()))?;
        }
        Err(self.failure(format!("Timeout when waiting for {awaited}")))
    }

    /// A failure with `message`, unless the task has its own.
    fn failure(&self, message: String) -> ModuleError {
        let message = self.args.str("msg").filter(|given| !given.is_empty()).map_or(message, Into::into);
        ModuleError::new(message).with("elapsed", self.started.elapsed().as_secs())
    }

    fn in_file(&self, file: &DiskPath) -> Step<Option<Map>> {
        match file.path.metadata() {
            Ok(_) => {}
            Err(cause) if cause.kind() == ErrorKind::NotFound => return Ok(None),
            Err(cause) => return Err(self.failure(format!("Failed to stat {file}, {cause}"))),
        }
        let Some(pattern) = self.pattern else { return Ok(Some(Map::new())) };
        let text = match read_whole(file) {
            // It may yet become readable.
            Err(ModuleError::Failed(_)) => return Ok(None),
            bytes => String::from_utf8_lossy(&bytes?).into_owned(),
        };
        let names = self
            .args
            .str("search_regex")
            .unwrap_or_default()
            .split("(?P<")
            .skip(1)
            .filter_map(|rest| rest.split('>').next());
        Ok(pattern.search(&text)?.map(|found| {
            map! {
                "match_groups" => Value::from_iter((1..=pattern.group_count()).map(|group| found.group(group))),
                "match_groupdict" => names.filter(|name| pattern.group_number(name).is_some()).map(|name| (name, found.named(name))).collect::<Map>(),
            }
        }))
    }

    fn connect(&self, host: &str, port: u16) -> Option<TcpStream> {
        let patience = seconds(self.args, "connect_timeout").min(self.time_left()).max(SHORTEST_SLEEP);
        addresses(host, port).find_map(|address| TcpStream::connect_timeout(&address, patience).ok())
    }

    fn at_port(&self, host: &str, port: u16) -> Step<Option<Map>> {
        let Some(mut stream) = self.connect(host, port) else { return Ok(None) };
        let Some(pattern) = self.pattern else { return Ok(Some(Map::new())) };
        stream.set_read_timeout(Some(READ_SLICE)).or_fail("cannot listen to the port")?;
        let (mut greeting, mut chunk) = (Vec::new(), [0; 16 << 10]);
        while !self.time_left().is_zero() && greeting.len() < MAX_GREETING_BYTES {
            self.context.control().sleep(Duration::ZERO)?;
            match stream.read(&mut chunk) {
                Err(cause) if matches!(cause.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => continue,
                Ok(0) | Err(_) => break,
                Ok(length) => greeting.extend_from_slice(&chunk[..length]),
            }
            if pattern.search(&String::from_utf8_lossy(&greeting))?.is_some() {
                return Ok(Some(Map::new()));
            }
        }
        Ok(None)
    }
}

fn addresses(host: &str, port: u16) -> impl Iterator<Item = SocketAddr> + use<> {
    (host, port).to_socket_addrs().into_iter().flatten()
}

/// Whether no connection to this machine's `port` is in an active state.
fn is_drained(host: &str, port: u16, args: &Args) -> bool {
    let own: Vec<IpAddr> = addresses(host, port).map(|address| address.ip()).collect();
    let excused: Vec<IpAddr> =
        args.strings("exclude_hosts").flat_map(|host| addresses(host, 0)).map(|address| address.ip()).collect();
    let is_active = |row: &str| {
        let mut columns = row.split_whitespace().skip(1);
        let (local, remote) = (kernel_address(columns.next()?)?, kernel_address(columns.next()?)?);
        let state = TCP_STATES.get(usize::from_str_radix(columns.next()?, 16).ok()?.checked_sub(1)?)?;
        Some(
            local.port() == port
                && own.iter().any(|address| address.is_unspecified() || *address == local.ip())
                && !excused.contains(&remote.ip())
                && args.strings("active_connection_states").any(|active| active == *state),
        )
    };
    let tables = ["/proc/net/tcp", "/proc/net/tcp6"].map(|path| std::fs::read_to_string(path).unwrap_or_default());
    !tables.iter().flat_map(|table| table.lines()).any(|row| is_active(row) == Some(true))
}

/// Reads `0100007F:1F90`: the address is in words of the machine's own byte order.
fn kernel_address(text: &str) -> Option<SocketAddr> {
    let (address, port) = text.split_once(':')?;
    let digits = hex::decode(address).ok()?;
    let bytes: Vec<u8> = digits.as_chunks().0.iter().flat_map(|word| u32::from_be_bytes(*word).to_ne_bytes()).collect();
    let ip = <[u8; 4]>::try_from(&*bytes).map(IpAddr::from).or(<[u8; 16]>::try_from(&*bytes).map(IpAddr::from)).ok()?;
    Some(SocketAddr::new(ip.to_canonical(), u16::from_str_radix(port, 16).ok()?))
}
