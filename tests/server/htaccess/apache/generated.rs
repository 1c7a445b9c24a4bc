//! Rule files put together at random. They stay clear of the intended differences.

use std::collections::BTreeSet;

use fastrand::Rng;

use super::case::{Case, Row};
use super::comparison::assert_alike;

const SEED: u64 = 0x47ac_ce55;
const CASES_PER_ROUND: usize = 150;
const REQUESTS_PER_CASE: usize = 12;

const PATHS: &str = "/ /a.php /b.php /a.txt /a.css /a.php/x /a.php/x/y /index.php /x /x/ /x/y \
    /X /y /x.txt /x.php /sub /sub/ /sub/a.php /sub/a.txt /sub/x /sub/x/y /sub/a.php/x";
const QUERIES: &[&str] = &["", "", "", "?k=1", "?k=2&m=x", "?m=%41"];
const HEADERS: &[&str] = &["X-Kind: red", "X-Kind: Blue", "Cookie: k=1"];

const PATTERNS: &str = r"^ . ^$ ^(.*)$ (.+) ^x$ ^x ^(x|y)/?$ ^x/(.*)$ ^([^/]+)/([^/]+)$ \.txt$
    ^(.*)\.php$ ^a\.(\w+) ^sub/(.*) ^(?!a\.php)(.+)$ !\.php !^x ^index\.php$ ^([a-z])$";
const PATHS_TO: &str = "a.php b.php index.php a.txt b.txt sub/a.php sub/ x y x/y a.php/$1 $1a.txt \
    {dir}/a.php {dir}/b.txt {dir}/sub/a.php {dir}/y {dir}/b.php/%1";
const QUERIES_TO: &[&str] = &["", "", "", "?", "?r=1", "?p=$1", "?c=%1&z=$0"];
const FLAGS: &str = "L L L L END QSA QSD NC NE C S=1 PT E=APP_A:$1 E=APP_B:on E=!APP_A";
const ENDINGS: &str = "F G R R R=301 R=307 R=404";
const CONDITIONS: &[&str] = &[
    "%{REQUEST_FILENAME} !-f",
    "%{REQUEST_FILENAME} !-f",
    "%{REQUEST_FILENAME} !-d",
    "%{REQUEST_FILENAME} -f",
    "%{REQUEST_FILENAME} -d",
    "%{REQUEST_FILENAME}.php -f",
    r"%{REQUEST_URI} !\.php",
    "%{REQUEST_URI} /(x|y)$",
    "%{QUERY_STRING} ^$",
    r"%{QUERY_STRING} k=(\d)",
    "%{QUERY_STRING} !r=1",
    "%{REQUEST_METHOD} =GET",
    "%{HTTP:X-Kind} ^(red|blue)$",
    "%{HTTP_COOKIE} k=",
    "%{ENV:REDIRECT_STATUS} ^$",
    "%{ENV:APP_B} =on",
    "%{ENV:REDIRECT_APP_B} !=on",
    r"%{THE_REQUEST} \.php",
    "$1 ^[a-x]",
];
const ACCESS: &[&str] = &[
    "Require all denied",
    "Require all granted",
    "Require ip 10.0.0.0/8",
    "Require local",
    "Require env APP_KIND",
    "Require method POST",
    "Deny from all",
    "Allow from 127.0.0.1",
    "Order Allow,Deny\nAllow from env=APP_KIND",
];
const SETTINGS: &[&str] = &[
    "Header set X-A one",
    "Header append X-A two",
    "Header always set X-B three",
    "Header unset X-A",
    "Header set X-C four env=APP_B",
    "RequestHeader set X-Added five",
    "SetEnv APP_C six",
    "SetEnvIf X-Kind ^(r.*) APP_KIND=$1",
    r"SetEnvIfNoCase Request_URI /x APP_URI",
    "php_value precision 9",
    "php_value precision 11",
];
const ROUTES: &[&str] = &[
    "ErrorDocument 404 {dir}/errors/a.php",
    "ErrorDocument 403 {dir}/errors/a.txt",
    "FallbackResource {dir}/index.php",
    "DirectoryIndex a.txt",
    "DirectoryIndex none.php a.php",
    "Redirect 301 {dir}/x {dir}/moved",
    r"RedirectMatch /(\w)\.css$ {dir}/$1.txt",
];
const SECTIONS: &[(&str, &str)] = &[
    ("Files", "a.php"),
    ("Files", "*.txt"),
    ("FilesMatch", r"^(b|x)"),
    ("If", r#""%{QUERY_STRING} =~ /k=/""#),
    ("If", r#""%{HTTP:X-Kind} == 'red'""#),
    ("IfModule", "mod_rewrite.c"),
];
/// No rule may redirect or refuse an error page, since we then differ on purpose.
const FOR_ERROR_PAGES: &str =
    "RewriteEngine Off\n<If true>\nRequire all granted\nAllow from all\n</If>";

#[test]
fn generated_rule_files_work_as_under_apache() {
    let number = |name, default| std::env::var(name).map_or(default, |it| it.parse().unwrap());
    let first = number("HTACCESS_SEED", SEED);
    for seed in first..first + number("HTACCESS_ROUNDS", 1) {
        let mut rng = Rng::with_seed(seed);
        let cases = Vec::from_iter((0..CASES_PER_ROUND).map(|_| case(&mut rng, seed)));
        let answers = assert_alike(&cases);

        let statuses: BTreeSet<_> = answers.iter().map(|it| it["status"].as_str()).collect();
        let varied = BTreeSet::from(["200", "301", "302", "403", "404"]);
        assert!(statuses.is_superset(&varied), "only {statuses:?}");
        let rewritten = answers.iter().filter(|it| it.contains_key("REDIRECT_URL"));
        assert!(rewritten.count() > answers.len() / 50, "few were rewritten");
    }
}

fn case(rng: &mut Rng, seed: u64) -> Case {
    let mut texts = vec![(".htaccess".to_owned(), rule_file(rng, "{dir}/"))];
    if rng.u8(..3) == 0 {
        texts.push(("sub/.htaccess".to_owned(), rule_file(rng, "{dir}/sub/")));
    }
    let title = String::from_iter(
        texts
            .iter()
            .map(|(name, text)| format!("\n[{name}]\n{text}")),
    );
    texts.push(("errors/.htaccess".to_owned(), FOR_ERROR_PAGES.to_owned()));
    let mut rows = Vec::from_iter((0..REQUESTS_PER_CASE).map(|_| row(rng, seed)));
    // Only we fall back from a missing script.
    rows.retain(|row| !(row.target.starts_with("/x.php") && title.contains("FallbackResource")));
    Case {
        title,
        names: ["sub/b.php", "errors/a.php", "errors/a.txt"]
            .map(String::from)
            .into(),
        texts,
        rows,
        ..Case::default()
    }
}

fn row(rng: &mut Rng, seed: u64) -> Row {
    Row {
        place: format!("HTACCESS_SEED={seed}"),
        method: "GET".to_owned(),
        target: [word(rng, PATHS), pick(rng, QUERIES)].concat(),
        headers: Vec::from_iter(rng.bool().then(|| pick(rng, HEADERS).to_owned())),
        ..Row::default()
    }
}

fn rule_file(rng: &mut Rng, base: &str) -> String {
    let mut lines = Vec::new();
    if rng.u8(..8) > 0 {
        lines.push("RewriteEngine On".to_owned());
        if rng.bool() {
            lines.push(format!("RewriteBase {base}"));
        }
        if base.ends_with("sub/") && rng.bool() {
            lines.push("RewriteOptions Inherit".to_owned());
        }
        for _ in 0..rng.u8(1..5) {
            lines.extend(conditions(rng));
            lines.push(rewrite_rule(rng));
        }
    }
    for _ in 0..rng.u8(..4) {
        lines.push(other_directive(rng));
    }
    lines.join("\n")
}

fn conditions(rng: &mut Rng) -> Vec<String> {
    let count = rng.u8(..4);
    let condition = |number| {
        let flags = match rng.u8(..6) {
            0 if number < count => " [OR]",
            1 => " [NC]",
            _ => "",
        };
        format!("RewriteCond {}{flags}", pick(rng, CONDITIONS))
    };
    (1..=count).map(condition).collect()
}

fn rewrite_rule(rng: &mut Rng) -> String {
    let mut target = match rng.u8(..6) {
        0 => "-".to_owned(),
        _ => [word(rng, PATHS_TO), pick(rng, QUERIES_TO)].concat(),
    };
    let mut flags = Vec::from_iter((0..rng.u8(..3)).map(|_| word(rng, FLAGS)));
    // Only we honour END beside PT.
    if flags.contains(&"END") {
        flags.retain(|flag| *flag != "PT");
    }
    if rng.u8(..5) == 0 {
        // Apache cannot run a redirect with PT, and answers 400.
        flags.retain(|flag| *flag != "PT");
        flags.push(word(rng, ENDINGS));
        // With a relative target and no base, Apache would redirect to a path on the disk.
        target = ["{dir}/", word(rng, "a.php y $1"), pick(rng, QUERIES_TO)].concat();
        flags.push("L");
    }
    let rule = format!("RewriteRule {} {target}", word(rng, PATTERNS));
    match flags.is_empty() {
        true => rule,
        false => format!("{rule} [{}]", flags.join(",")),
    }
}

fn other_directive(rng: &mut Rng) -> String {
    let (name, argument) = pick(rng, SECTIONS);
    let in_section = |line| format!("<{name} {argument}>\n{line}\n</{name}>");
    match rng.u8(..12) {
        0 => pick(rng, ACCESS).to_owned(),
        1..4 => in_section(pick(rng, ACCESS)),
        4..6 => in_section(pick(rng, SETTINGS)),
        6..9 => pick(rng, SETTINGS).to_owned(),
        _ => pick(rng, ROUTES).to_owned(),
    }
}

fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

fn word(rng: &mut Rng, words: &'static str) -> &'static str {
    pick(rng, &Vec::from_iter(words.split_whitespace()))
}
