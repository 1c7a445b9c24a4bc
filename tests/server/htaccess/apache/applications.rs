//! Every file of Debian's applications, under the rule files that they come with.

use std::fs;
use std::path::{Path, PathBuf};

use test_support::{Peer, PeerOptions, Response, Server, Site};

use super::exchange::{head, send_all};

/// Stand in for the real contents, so that no application runs and the copy is small.
const SCRIPT: &str = "<?php echo 'ran ', basename(__FILE__);";
const STATIC: &str = "sent";

#[test]
fn dokuwiki_keeps_its_pages_and_settings_private() {
    let mut tree = Tree::of_package("dokuwiki");
    tree.copy("/usr/share/dokuwiki", "");
    // Debian moves these out of the root. DokuWiki's own archive has them inside.
    tree.copy("/var/lib/dokuwiki/data", "/data");
    tree.copy("/etc/dokuwiki", "/conf");
    // The package's installation script does this.
    tree.copy("/usr/share/dokuwiki/.htaccess.dist", "/.htaccess");
    let private = ["/data/pages/private/plan.txt", "/data/media/private/a.pdf"];
    tree.check(&private, &["/doku.php", "/lib/exe/fetch.php"], 500);
}

#[test]
fn mediawiki_keeps_deleted_images_private_and_runs_no_upload() {
    let mut tree = Tree::of_package("mediawiki");
    tree.copy("/var/lib/mediawiki", "");
    // MediaWiki closes this folder when it first deletes an image.
    let closed = "Require all denied\n";
    tree.site.write("images/deleted/.htaccess", closed);
    let private = ["/images/deleted/a/b/c/abc.png", "/images/a/ab/shell.php"];
    tree.check(&private, &["/load.php", "/images/a/ab/Photo.png"], 3000);
}

#[test]
fn roundcube_keeps_its_logs_and_settings_private() {
    let mut tree = Tree::of_package("roundcube-core");
    tree.copy("/var/lib/roundcube", "");
    let private = ["/logs/errors.log", "/temp/attachment.pdf"];
    tree.check(&private, &["/index.php", "/program/js/app.js"], 200);
}

#[test]
fn wordpress_keeps_the_code_of_a_plugin_private() {
    let mut tree = Tree::below("/".into());
    tree.copy("/usr/share/wordpress", "");
    let private = ["/wp-content/plugins/akismet/akismet.php"];
    let public = ["/wp-login.php", "/wp-content/uploads/photo.png"];
    tree.check(&private, &public, 10);
}

/// A site with the names and the rule files of an application.
struct Tree {
    /// What `/` means to the package and its links.
    unpacked: PathBuf,
    site: Site,
    paths: Vec<String>,
}

impl Tree {
    fn of_package(name: &str) -> Self {
        let home = PathBuf::from(std::env::var_os("HOME").unwrap());
        let unpacked = home.join(".cache/oxphp/applications").join(name);
        assert!(unpacked.is_dir(), "`make test-deps` unpacks {name}");
        Self::below(unpacked)
    }

    fn below(unpacked: PathBuf) -> Self {
        Self {
            unpacked,
            site: Site::builder().build(),
            paths: Vec::new(),
        }
    }

    fn copy(&mut self, source: &str, path: &str) {
        self.copy_entry(&self.unpacked.join(&source[1..]), path);
    }

    fn copy_entry(&mut self, source: &Path, path: &str) {
        let target = self.follow(source);
        if target.is_dir() {
            for entry in fs::read_dir(target).unwrap().map(Result::unwrap) {
                let name = entry.file_name().into_string().unwrap();
                self.copy_entry(&entry.path(), &format!("{path}/{name}"));
            }
        } else if !path.ends_with("/.htaccess") {
            self.add(path);
        } else if let Ok(rules) = fs::read(&target) {
            if target == source {
                self.site.write(&path[1..], rules);
            } else {
                // Debian links some rule files to /etc, which is outside the root.
                let outside = self.site.write(&format!("../etc{path}"), rules);
                fs::create_dir_all(self.site.root().join(&path[1..]).parent().unwrap()).unwrap();
                self.site.link(&path[1..], outside);
            }
            self.paths.push(path.to_owned());
        }
    }

    fn follow(&self, path: &Path) -> PathBuf {
        let Ok(target) = fs::read_link(path) else {
            return path.to_owned();
        };
        self.follow(&match target.strip_prefix("/") {
            Ok(absolute) => self.unpacked.join(absolute),
            Err(_) => path.with_file_name(target),
        })
    }

    fn add(&mut self, path: &str) {
        let contents = if path.ends_with(".php") {
            SCRIPT
        } else {
            STATIC
        };
        self.site.write(&path[1..], contents);
        self.paths.push(path.to_owned());
    }

    /// Adds the `private` and `public` files, which a site in use would have, and asks for all.
    fn check(mut self, private: &[&str], public: &[&str], least_refused: usize) {
        private.iter().chain(public).for_each(|path| self.add(path));
        let heads = Vec::from_iter(self.paths.iter().map(|it| head("GET", &escaped(it), &[])));
        let apache = Peer::apache_with_htaccess(&self.site, &PeerOptions::default());
        let apache = send_all(&apache, &heads);
        let ours = send_all(&Server::builder().start_on(&self.site), &heads);

        let mut faults = Vec::new();
        for ((path, apache), ours) in self.paths.iter().zip(&apache).zip(&ours) {
            if private.contains(&path.as_str()) || public.contains(&path.as_str()) {
                assert_eq!(is_served(apache), public.contains(&path.as_str()), "{path}");
            }
            let agrees = match is_served(apache) {
                true => ours.body == apache.body || (ours.status == 404 && may_be_hidden(path)),
                false => matches!(ours.status, 403 | 404),
            };
            if !agrees {
                faults.push(format!(
                    "{path}: Apache {}, ours {}",
                    apache.status, ours.status
                ));
            }
        }
        let refused = apache.iter().filter(|it| !is_served(it)).count();
        assert!(refused >= least_refused, "Apache refused only {refused}");
        assert!(apache.iter().all(|it| it.status < 500), "Apache failed");
        let (count, first) = (faults.len(), &faults[..faults.len().min(30)]);
        assert!(
            faults.is_empty(),
            "{count} files differ, such as {first:#?}"
        );
    }
}

/// Apache sends the source of a script that it must not run.
fn is_served(response: &Response) -> bool {
    response.status == 200 && response.body != SCRIPT.as_bytes()
}

/// Dotfiles and what looks like PHP source, which we hide without any rule.
fn may_be_hidden(path: &str) -> bool {
    let is_source = [".php", ".pht", ".inc"].iter().any(|it| path.contains(it));
    path.contains("/.") || (is_source && !path.ends_with(".php"))
}

fn escaped(path: &str) -> String {
    let escape = |byte: u8| match byte.is_ascii_alphanumeric() || b"/.-_".contains(&byte) {
        true => char::from(byte).to_string(),
        false => format!("%{byte:02X}"),
    };
    path.bytes().map(escape).collect()
}
