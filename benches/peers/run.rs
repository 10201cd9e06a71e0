//! One run with no TUI, checked and measured.

use std::ffi::OsString;
use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use crate::contender::Contender;
use crate::script::LAST_WORD;
use crate::server::Server;

pub(crate) const LIMIT: Duration = Duration::from_secs(120);

/// The model reads `reads` files, one in each step, and then answers in `deltas` pieces.
#[derive(Clone, Copy)]
pub(crate) struct Job {
    pub(crate) reads: usize,
    pub(crate) deltas: usize,
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Cost {
    pub(crate) wall_ms: f64,
    /// Of the process and the children that it waited for.
    pub(crate) cpu_ms: f64,
    /// Of the largest among them.
    pub(crate) peak_mb: f64,
    /// From the first request to the last, over the steps between.
    pub(crate) step_ms: f64,
    pub(crate) first_request_bytes: f64,
}

/// `None` if it takes longer than [`LIMIT`]. Panics unless each file reached the model and the answer stdout.
pub(crate) fn run(
    contender: &Contender,
    server: &Server,
    job: Job,
    flags: &[&str],
) -> Option<Cost> {
    let content = |step: usize| format!("the code of file {step} is {}", 4271 + 7 * step);
    let reads = (0..job.reads).map(|step| {
        let file = format!("note-{step}.txt");
        fs::write(contender.project.join(&file), content(step) + "\n").unwrap();
        contender.read(step, &file)
    });
    server.load(reads.chain([contender.protocol().answer(job.deltas)]).collect());

    let mut meter = contender.command(std::env::current_exe().unwrap());
    meter.arg("--meter").arg(&contender.program).arg(contender.print_mode()).args(flags);
    let metered = meter.arg("read the notes").stderr(Stdio::inherit()).output().unwrap();
    let cost = serde_json::from_slice::<Option<Cost>>(&metered.stdout).unwrap()?;

    let seen = server.take_seen();
    let [stdout, stderr] =
        ["stdout", "stderr"].map(|name| fs::read_to_string(contender.home.join(name)).unwrap());
    let last = String::from_utf8_lossy(&seen.last_body);
    let did_the_job = seen.times.len() == job.reads + 1
        && (0..job.reads).all(|step| last.contains(&content(step)))
        && stdout.contains(LAST_WORD)
        && stdout.len() >= 4 * job.deltas;
    assert!(
        did_the_job,
        "{} made {} requests and said:\n{stderr}",
        contender.kind.name(),
        seen.times.len()
    );
    let step_ms = milliseconds(seen.times[job.reads] - seen.times[0]) / job.reads.max(1) as f64;
    Some(Cost { step_ms, first_request_bytes: seen.first_bytes as f64, ..cost })
}

/// Runs a command and prints its [`Cost`]. This is a process of its own, since a child's peak memory
/// starts at its parent's size.
pub(crate) fn meter(arguments: &[OsString]) {
    let home = std::env::home_dir().unwrap();
    let [stdout, stderr] = ["stdout", "stderr"].map(|name| File::create(home.join(name)).unwrap());
    let mut command = Command::new(&arguments[0]);
    command.args(&arguments[1..]).stdin(Stdio::null()).stdout(stdout).stderr(stderr);

    let (done, waited) = mpsc::channel();
    let start = Instant::now();
    let mut child = command.process_group(0).spawn().unwrap();
    let group = -(child.id() as libc::pid_t);
    std::thread::spawn(move || done.send(child.wait().map(|_| start.elapsed()).unwrap()));
    let wall = waited.recv_timeout(LIMIT).ok();
    // SAFETY: the group is the child's own, and `rusage` is plain numbers that the call fills in.
    let usage = unsafe {
        if wall.is_none() {
            libc::kill(group, libc::SIGKILL);
        }
        let mut usage: libc::rusage = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_CHILDREN, &mut usage);
        usage
    };
    let spent = |time: libc::timeval| time.tv_sec as f64 * 1e3 + time.tv_usec as f64 / 1e3;
    let cost = wall.map(|wall| Cost {
        wall_ms: milliseconds(wall),
        cpu_ms: spent(usage.ru_utime) + spent(usage.ru_stime),
        peak_mb: usage.ru_maxrss as f64 * 1024.0 / 1e6,
        ..Cost::default()
    });
    println!("{}", serde_json::to_string(&cost).unwrap());
}

pub(crate) fn milliseconds(duration: Duration) -> f64 {
    duration.as_secs_f64() * 1e3
}
