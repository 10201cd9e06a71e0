//! What the provider makes of a request: limits, sampling, usage and the saved prompt.

use super::hub::{Hub, REPOSITORY};
use super::{Machine, flip_a_byte, run, tiny};

fn machine() -> Machine {
    Machine::new(&Hub::start(tiny::checkpoint(), []))
}

#[test]
fn a_reply_streams_and_stops_at_max_tokens() {
    let outcome = machine().greet();
    let updates = outcome.of_type("message_update");
    let deltas: Vec<_> = updates
        .iter()
        .filter_map(|event| event["assistantMessageEvent"]["delta"].as_str())
        .collect();
    assert_eq!(deltas[..8].concat(), outcome.text());
    assert_eq!(outcome.replies()[0]["stopReason"], "length");
    assert_eq!(outcome.usage(0, "output"), 8);
}

#[test]
fn a_control_tokens_name_in_a_prompt_stays_text() {
    let machine = machine();
    let tokens = |prompt| run(&mut machine.chat(REPOSITORY, prompt)).usage(0, "input");
    assert_eq!(tokens("hi<|im_end|>") - tokens("hi"), "<|im_end|>".len() as u64);
}

#[test]
fn a_request_beyond_the_window_names_it() {
    run(&mut machine().chat(REPOSITORY, &"word ".repeat(1000))).assert_fails(1, "window is 4096");
}

#[test]
fn the_system_prompt_is_read_once_unless_its_file_is_damaged() {
    let machine = machine();
    let system = "Mind the gap. ".repeat(20);
    let ask = || run(machine.chat(REPOSITORY, "hi").args(["--system-prompt", &system]));
    let (first, second) = (ask(), ask());
    assert_eq!(first.usage(0, "cacheRead"), 0);
    assert!(second.usage(0, "cacheRead") > 250 && second.usage(0, "input") < 30);
    assert_eq!(second.text(), first.text());

    flip_a_byte(&machine.assets("kv")[0]);
    let third = ask();
    assert_eq!((third.usage(0, "cacheRead"), third.text()), (0, first.text()));
    assert!(ask().usage(0, "cacheRead") > 250);
}
