//! One operator under steady churn, whose memory, threads and file handles must stay flat. It reads Linux's `/proc`.

use std::time::{Duration, Instant};
use std::{fs, thread};

use rolecall_tests::{Churn, Identity, Operator, Project, Value, json, setting};

const OBJECTS: usize = 40;
/// The run is cut into this many parts. The first is for warming up, and the last is compared with the second.
const PARTS: u32 = 6;
const SAMPLE_EVERY: Duration = Duration::from_secs(1);
/// The client reads its token file again within this time.
const TOKEN_RELOAD: Duration = Duration::from_secs(60);

/// What is measured, and how far its median may rise: by a share of itself, plus a fixed amount.
struct Gauge {
    name: &'static str,
    read: fn(u32) -> u64,
    percent: u64,
    slack: u64,
}

const GAUGES: [Gauge; 4] = [
    Gauge { name: "Resident KiB", read: |process| status(process, "VmRSS:"), percent: 10, slack: 0 },
    Gauge { name: "Heap and stack KiB", read: |process| status(process, "RssAnon:"), percent: 10, slack: 1024 },
    Gauge { name: "Threads", read: |process| status(process, "Threads:"), percent: 0, slack: 4 },
    Gauge { name: "File handles", read: handles, percent: 0, slack: 8 },
];

fn status(process: u32, field: &str) -> u64 {
    let status = fs::read_to_string(format!("/proc/{process}/status")).unwrap();
    status.lines().find_map(|line| line.strip_prefix(field)?.split_whitespace().next()?.parse().ok()).unwrap()
}

fn handles(process: u32) -> u64 {
    fs::read_dir(format!("/proc/{process}/fd")).unwrap().count() as u64
}

/// Churns for `length`, and returns each gauge's median.
fn part(churn: &mut Churn<'_>, operator: &Operator, length: Duration, pause: Duration) -> [u64; GAUGES.len()] {
    let started = Instant::now();
    let (mut samples, mut next_step, mut next_sample) = (Vec::new(), started, started);
    while started.elapsed() < length {
        operator.assert_running();
        if Instant::now() >= next_sample {
            samples.push(GAUGES.map(|gauge| (gauge.read)(operator.id())));
            next_sample += SAMPLE_EVERY;
        }
        churn.step();
        next_step += pause;
        thread::sleep(next_step.saturating_duration_since(Instant::now()));
    }
    std::array::from_fn(|gauge| {
        samples.sort_by_key(|sample| sample[gauge]);
        samples[samples.len() / 2][gauge]
    })
}

/// The project's identity with its token in a file, as a pod has it.
fn with_token_file(project: &Project) -> Identity {
    let mut config: Value = serde_json::from_slice(&fs::read(&project.identity.kubeconfig).unwrap()).unwrap();
    let token_file = project.home().join("token");
    fs::write(&token_file, &project.identity.token).unwrap();
    config["users"][0]["user"] = json!({"tokenFile": token_file});
    Identity { kubeconfig: project.write("kubeconfig", &config.to_string()), ..project.identity.clone() }
}

#[test]
fn steady_churn_leaves_memory_threads_and_file_handles_flat() {
    let (minutes, rate, seed) = (setting("MINUTES", 30), setting("RATE", 3), setting("SEED", 1));
    let (length, pause) = (Duration::from_secs(60) * minutes / PARTS, Duration::from_secs(1) / rate);
    let project = Project::new();
    let mut churn = Churn::new(&project, seed, OBJECTS);
    let operator = project.operator().identity(&with_token_file(&project)).env("LIFE", "only").start();

    let successor = project.cluster.service_account(&project.ns, "successor");
    project.cluster.grant(&successor, "", json!([{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}]));
    fs::write(project.home().join("token"), &successor.token).unwrap();

    println!("\n| Minute | Changes | {} |", GAUGES.map(|gauge| gauge.name).join(" | "));
    println!("|---|---|{}", "---|".repeat(GAUGES.len()));
    let (mut medians, mut last_part) = (Vec::new(), project.mark());
    for number in 1..=PARTS {
        last_part = project.mark();
        let figures = part(&mut churn, &operator, length, pause);
        let minute = (length * number).as_secs_f64() / 60.0;
        println!("| {minute:.1} | {} | {} |", churn.steps(), figures.map(|figure| figure.to_string()).join(" | "));
        medians.push(figures);
    }
    churn.await_agreement();
    let (runs, finalized) = churn.check_runs();
    println!("\n{runs} runs, {finalized} objects finalized, at most {} KiB resident", status(operator.id(), "VmHWM:"));

    if length * (PARTS - 1) > TOKEN_RELOAD {
        assert_eq!(project.requests_since(last_part), [], "the first token is still in use");
    }
    for ((gauge, early), late) in GAUGES.iter().zip(medians[1]).zip(medians[medians.len() - 1]) {
        let allowed = early + early * gauge.percent / 100 + gauge.slack;
        assert!(late <= allowed, "{} rose from {early} to {late}", gauge.name);
    }
}
