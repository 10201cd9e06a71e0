//! Seeded random work, undone and redone.

use fastrand::Rng;

use super::*;

fn random_call(random: &mut Rng) -> Call {
    let mut path = || ["a", "b", "d", "d/a", "d/e", "d/e/b"][random.usize(..6)];
    let (one, other, word) = (path(), path(), random.u8(..));
    let command = match random.u8(..9) {
        0 => return write(one, &format!("{word}\r\n")),
        1 => format!("echo {word} >> {one}"),
        2 => format!("rm -rf {one}"),
        3 => format!("mkdir -p {one}"),
        4 => format!("mv {one} {other}"),
        5 => format!("rm -rf {one}; ln -s {other} {one}"),
        6 => format!("chmod 7{}0 {one}", word % 8),
        7 => format!("cp -R {one} {other}"),
        _ => format!("rm -rf {one}; printf '\\0{word}' > {one}"),
    };
    bash(&command)
}

#[test]
fn every_earlier_state_comes_back_and_every_later_one() {
    for seed in 0..6 {
        let (project, mut random) = (Project::new(), Rng::with_seed(seed));
        let mut states = vec![picture(&project.path(""))];
        prompt(&project, &[bash("true")]);
        for number in 0..3 {
            let mut calls: Vec<_> = (0..7).map(|_| random_call(&mut random)).collect();
            calls.push(bash(&format!("echo {number} >> note.txt")));
            project.call(&["-c"], &calls);
            states.push(picture(&project.path("")));
        }
        let back = states.iter().rev().skip(1).map(|state| ("/undo", state));
        let forward = states.iter().skip(1).map(|state| ("/redo", state));
        for (command, state) in back.chain(forward).chain([("/rewind 1", &states[0])]) {
            slash(&project, command).exits(0);
            assert_eq!(&picture(&project.path("")), state, "seed {seed}, {command}");
        }
    }
}

#[test]
fn of_interleaved_edits_only_the_users_remain() {
    let (project, mut random) = (Project::new(), Rng::with_seed(1));
    let mut files = Vec::new();
    for name in 0..40 {
        // Each block has a line that nobody changes, so no two edits touch.
        let [mut original, mut agents, mut both, mut users] = [const { String::new() }; 4];
        for block in 0..8 {
            let old = format!("old {block}\n");
            let new = format!("new {block}\n").repeat(random.usize(..3));
            let versions = match random.u8(..3) {
                0 => [&old, &new, &new, &old],
                1 => [&old, &old, &new, &new],
                _ => [&old; 4],
            };
            for (text, lines) in
                [&mut original, &mut agents, &mut both, &mut users].into_iter().zip(versions)
            {
                *text += &format!("{lines}fixed {block}\n");
            }
        }
        project.write(&name.to_string(), original).write(&format!("../next/{name}"), agents);
        files.push((name.to_string(), both, users));
    }
    prompt(&project, &[bash("cp ../next/* .")]);
    for (name, both, _) in &files {
        project.write(name, both);
    }
    slash(&project, "/undo").exits(0);
    for (name, _, users) in &files {
        assert_eq!(&project.read(name), users);
    }
}
