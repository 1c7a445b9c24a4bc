use std::path::Path;

use bstr::ByteSlice;

use super::{Surroundings, lines, sections};
use crate::config::Report;

/// The fault if there is one, and the warnings.
fn read(text: &[u8]) -> (Option<String>, Vec<String>) {
    let (path, mut report) = (Path::new("/site/.htaccess"), Report::default());
    let scope = sections::read(text, path, 0, Surroundings::default(), &mut report);
    (scope.err(), report.warnings)
}

#[rustfmt::skip]
const PIECES: [&str; 62] = [
    "\n", "\n", "\n", " ", "\"", "'", "\\", "\\\n", "#", "é", "!", "$1", "%1", "%{", "}", "%{HTTP_HOST}", "(", ")", ".*", "/a",
    "\nRewriteRule ^a b ", "\nRewriteRule ", "\nRewriteCond %{ENV:A} ", "[L,R=301]", "[E=", "[S=9", "]", "-f", "-lt", "<=",
    "\nRequire ", "all denied", "not ip 10.1", "expr ", "\nDeny from ", "10.0.0.0/8", "\nOrder allow,deny",
    "\n<IfModule mod_rewrite.c>\n", "\n</IfModule>\n", "\n<Files *.a>\n", "\n</Files>\n", "\n<If \"", "\">\n", "\n</If>\n",
    "\n<Else>\n</Else>\n", "\n<RequireAll>\n", "\n</RequireAll>\n", "\n<IfVersion ", ">", " == ", " =~ m#a#", " && ", "tolower(",
    "\nHeader always edit A ", "\nSetEnvIf ", "\nRedirect ", "403", "\nExpiresDefault ", "access plus 1 day",
    "\nErrorDocument 404 ", "\nAddType ", "\nphp_value ",
];

#[test]
fn fuzz_a_file_means_the_same_however_it_is_saved_and_each_fault_names_its_line() {
    fuzz::check(4000, &PIECES, |input| {
        let text = input.replace("\r", "");
        let (fault, warnings) = read(&text);
        let line_count = 1 + text.find_iter("\n").count();
        for message in fault.iter().chain(&warnings) {
            let rest = message.strip_prefix("/site/.htaccess: line ").unwrap();
            let number: usize = rest.split(':').next().unwrap().parse().unwrap();
            assert!((1..=line_count).contains(&number), "{message}");
        }
        let from_windows = ["\u{feff}".as_bytes(), &text.replace("\n", "\r\n")].concat();
        assert_eq!(read(&from_windows), (fault.clone(), warnings));
        fault.is_none()
    });
}

#[test]
fn fuzz_a_denial_at_the_end_is_kept_or_closes_the_folder() {
    fuzz::check(4000, &PIECES, |input| {
        let text = [input, b"\n\nDeny from all\n"].concat();
        let (path, report) = (Path::new("/site/.htaccess"), &mut Report::default());
        let scope = sections::read(&text, path, 0, Surroundings::default(), report);
        scope
            .inspect(|it| assert!(!it.admittance.as_ref().unwrap().denied.is_empty()))
            .is_ok()
    });
}

#[test]
fn fuzz_a_quoted_word_comes_back_whole() {
    fuzz::check(2000, &["a", " ", "\t", "\"", "'", "\\", "#", "é"], |word| {
        if word.find_byteset(b"\r\n\0").is_some() {
            return false;
        }
        let quoted = word.replace("\\", "\\\\").replace("\"", "\\\"");
        let lines = lines::read(&[b"Name \"", &quoted[..], b"\" next"].concat()).unwrap();
        assert_eq!(lines[0].words(), [word, b"next"]);
        true
    });
}
