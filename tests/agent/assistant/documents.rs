//! `read_doc`.

use serde_json::{Value, json};

use super::{check, run};
use crate::support::Project;

const HANDBOOK: &str = "# Handbook\n\n## Shipping\n\nParcels leave the depot daily.\n\n\
    ## Money back\n\nWe refund a cancelled order in five days.\n";

fn ask(query: &str) -> (&'static str, Value) {
    ("read_doc", json!({ "query": query }))
}

#[test]
fn a_question_in_other_words_finds_its_passage() {
    let project = Project::new();
    project
        .write("docs/handbook.md", HANDBOOK)
        .write("docs/zh/制度.md", "# 员工制度\n## 休假\n员工每年享有十天带薪年假。\n## 费用\n差旅费用须在三十天内提交报销申请。\n")
        .write("docs/ops.html", "<title>Ops</title><script>rotate()</script><h2>Keys</h2><p>Certificates rotate monthly.")
        .write("docs/plain.txt", "The office opens at nine.")
        .write("docs/code.rs", "// zebra");
    let cases = [
        (
            "How are refunds for cancelling orders handled?",
            "[1] docs/handbook.md > Handbook > Money back\nWe refund",
        ),
        ("出差的钱怎么报销？", "[1] docs/zh/制度.md > 员工制度 > 费用\n"),
        ("我一年能休几天假", "[1] docs/zh/制度.md > 员工制度 > 休假\n"),
        ("certificate rotation", "[1] docs/ops.html > Ops > Keys\nCertificates rotate monthly."),
        ("opening hours", "[1] docs/plain.txt\n"),
        ("where is the zebra", "No passage matches"),
    ];
    let results = run(&project, &[], &[], &cases.map(|(query, _)| ask(query))).results();
    for (at, (_, part)) in cases.iter().enumerate() {
        check(&results[at], false, part);
    }
}

#[test]
fn files_as_people_save_them_give_the_same_result() {
    let found = |name: &str, bytes: &[u8]| {
        let project = Project::new();
        project.write(&format!("docs/{name}"), bytes);
        run(&project, &[], &[], &[ask("handbook refunds")]).results()[0].0.replace(name, "FILE")
    };
    let windows = format!("\u{FEFF}{}", HANDBOOK.replace('\n', "\r\n"));
    let utf16: Vec<u8> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let plain = found("a.md", HANDBOOK.as_bytes());
    assert_eq!(found("A.MD", windows.as_bytes()), plain);
    assert_eq!(found("a.md", &utf16), plain);
}

#[test]
fn changed_new_and_removed_files_are_picked_up() {
    let project = Project::new();
    project.config("[assistant]\ndocs = 'wiki'");
    check(&run(&project, &[], &[], &[ask("port")]).results()[0], true, "no folder wiki");
    project.write("wiki/a.md", "The port is 1111.").write("wiki/b.md", "The old port was 80.");
    // Files saved a moment ago are read again in any case, which would hide a missed change.
    std::thread::sleep(std::time::Duration::from_secs(3));
    let change = crate::support::bash(
        "echo 'The port is 2222.' >wiki/a.md; rm wiki/b.md; echo 'port 3333' >wiki/c.md",
    );
    let results =
        run(&project, &[], &["--mode", "full-access"], &[ask("port"), change, ask("port")])
            .results();
    check(&results[0], false, "1111");
    assert_eq!(
        results[2].0.lines().filter(|line| line.contains("port")).collect::<Vec<_>>(),
        ["port 3333", "The port is 2222."]
    );
}

#[test]
fn a_read_rule_hides_documents_even_behind_a_link() {
    let project = Project::new();
    project
        .write("docs/pay.md", "salary 1111")
        .write("private/more.md", "salary 2222")
        .write("shared/open.md", "salary day");
    for (target, link) in
        [("private/more.md", "docs/link.md"), ("shared", "docs/shared"), ("docs", "docs/loop")]
    {
        std::os::unix::fs::symlink(project.path(target), project.path(link)).unwrap();
    }
    let flags = ["--deny", "read(docs/pay.md)", "--deny", "read(private/**)"];
    let results = run(&project, &[], &flags, &[ask("salary")]).results();
    assert!(
        results[0].0.starts_with("[1] shared/open.md\nsalary day\n\n[Not searched"),
        "{results:?}"
    );
}
