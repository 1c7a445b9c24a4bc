//! `oxphp route`.

use test_support::{ServerBuilder, assert_table};

use super::with_rewriting;

/// The exit code and all output, with `.` for the document root.
fn route(builder: &ServerBuilder, arguments: &[&str]) -> (i32, String) {
    let site = builder.build_site();
    let output = builder
        .command(&site)
        .arg("route")
        .args(arguments)
        .output()
        .unwrap();
    let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    (
        output.status.code().unwrap(),
        text.replace(site.root().to_str().unwrap(), "."),
    )
}

#[test]
fn it_names_each_rule_that_matches_and_the_result() {
    let builder = with_rewriting(
        "RewriteCond %{HTTPS} on\nRewriteRule ^old$ /new [R=301,L]\nRewriteRule ^post/(\\d+)$ index.php?id=$1 [L]\n\
         RewriteCond %{HTTP_REFERER} thief\nRewriteRule \\.png$ - [F]\nRewriteRule ^loop - [N]",
    )
    .file("a.png", "")
    .file("admin/.htaccess", "<Limit POST>\nRequire ip 10.0.0.0/8\n</Limit>")
    .file("admin/index.php", "")
    .file("broken/.htaccess", "Order sideways");
    let rows: [(&[&str], &str); 9] = [
        (&["/a.png"], "file ./a.png\n"),
        (
            &["/post/7"],
            "./.htaccess: line 4: rewrites to /index.php?id=7\nscript ./index.php\n  QUERY_STRING=id=7\n  \
             REDIRECT_STATUS=200\n  REDIRECT_URL=/post/7\n  REDIRECT_QUERY_STRING=id=7\n",
        ),
        (
            &["https://example.com/old"],
            "./.htaccess: line 3: rewrites to https://example.com/new\nstatus 301 Moved Permanently to https://example.com/new\n",
        ),
        (
            &["-H", "Referer: thief", "/a.png"],
            "./.htaccess: line 6: answers 403\nstatus 403 Forbidden\n",
        ),
        (
            &["-X", "POST", "/admin/index.php"],
            "./admin/.htaccess: line 2: denies access\nstatus 403 Forbidden\n",
        ),
        (
            &["-X", "POST", "--client=10.1.2.3", "/admin/index.php"],
            "./admin/.htaccess: line 2: grants access\nscript ./admin/index.php\n",
        ),
        (
            &["/broken/"],
            "./broken/.htaccess: line 1: Order: expected Allow,Deny or Deny,Allow\nstatus 500 Internal Server Error\n",
        ),
        (
            &["/admin"],
            "./admin/.htaccess: line 2: grants access\nstatus 301 Moved Permanently to /admin/\n",
        ),
        (&["/.htaccess"], "status 404 Not Found\n"),
    ];
    assert_table(
        rows.map(|(arguments, text)| (arguments, (0, text.to_owned()))),
        |it| route(&builder, it),
    );
    let (_, endless) = route(&builder, &["/loop"]);
    assert!(
        endless.lines().count() < 20 && endless.contains("line 7: the rule has started"),
        "{endless}"
    );
}

#[test]
fn it_says_what_is_wrong_with_its_arguments_or_the_settings() {
    let builder = with_rewriting("");
    let (code, text) = route(&builder, &[]);
    assert!(
        code == 2 && text.contains("route needs a URL"),
        "{code} {text}"
    );
    let (code, text) = route(&builder.env("HTACCESS", "maybe"), &["/"]);
    assert!(code == 1 && text.contains("HTACCESS"), "{code} {text}");
}
