//! The orders whose answers depend on a version: of the rules, a cached page or a preset's files.

use fastrand::Rng;

use crate::errand::{Errand, Kind};
use crate::order::{Order, Session};
use crate::pattern::Token;
use crate::tenant::file_token;
use crate::versions::{GUARDED, GUARDED_SIZE, PAGES, Subject};

/// What an order's answer depends on.
#[derive(Clone, Copy)]
pub struct Dependence {
    subject: Subject,
    /// The version that was in force before the request was sent.
    oldest: u64,
    body: Body,
}

#[derive(Clone, Copy)]
enum Body {
    /// The same in every version.
    Own,
    Guarded {
        file: usize,
    },
    Public {
        page: usize,
        language: u8,
    },
}

fn page_size(page: usize) -> usize {
    [700, 90_000, 5000][page]
}

impl Order<'_> {
    pub fn ask_for_changing(
        &mut self,
        rng: &mut Rng,
        errand: Errand,
        size: usize,
        session: &mut Session,
    ) {
        let (tenant, page) = (self.tenant, errand.page);
        let (subject, body) = match self.kind {
            Kind::Purge => {
                self.ask_application(rng, size, session);
                // Without a tag, it purges the whole site.
                if rng.u8(..4) > 0 {
                    self.target += &format!("&tags[]=page-{page}");
                }
                self.purges = Some((Subject::Page(page), tenant.change(Subject::Page(page))));
                return;
            }
            Kind::Cached => (
                Subject::Page(page),
                self.ask_for_page(rng, page, errand.language),
            ),
            Kind::Rules if rng.u8(..4) > 0 => {
                let file = rng.usize(..GUARDED.len());
                self.target = format!("/{}", GUARDED[file]);
                self.expect("x-site", tenant.number);
                self.runs_script = false;
                (Subject::Rules, Body::Guarded { file })
            }
            Kind::Rules => {
                self.ask_application(rng, size, session);
                self.target.insert_str(1, "rules/script");
                (Subject::Rules, Body::Own)
            }
            _ => {
                self.ask_application(rng, size, session);
                (Subject::Application, Body::Own)
            }
        };
        let oldest = tenant.versions.in_force(subject);
        self.dependence = Some(Dependence {
            subject,
            oldest,
            body,
        });
        self.expect_body(body, oldest);
    }

    /// Everyone asks for the same URL, and the script marks every answer as cacheable.
    fn ask_for_page(&mut self, rng: &mut Rng, page: usize, language: u8) -> Body {
        let (token, size) = (self.token, page_size(page));
        self.target = format!("/?page={page}&size={size}");
        self.send("x-token", token);
        self.send("x-language", language);
        self.expect("x-site", self.tenant.number);
        match rng.u8(..8) {
            0 => self.send("cookie", format!("visitor={token}")),
            1 => self.send("authorization", format!("Bearer {token}")),
            _ if page < PAGES - 1 => return Body::Public { page, language },
            _ => {}
        }
        self.expect("x-token", token);
        self.expected.body = token.text(size).into();
        Body::Own
    }

    fn expect_body(&mut self, body: Body, version: u64) {
        let site = self.tenant.number;
        (self.expected.status, self.expected.body) = match body {
            Body::Own => return,
            Body::Guarded { file } if file as u64 == version % 2 => {
                let token = file_token(site, GUARDED[file]);
                (200, token.text(GUARDED_SIZE).into())
            }
            Body::Guarded { .. } => (403, format!("denied by {version}").into()),
            Body::Public { page, language } => {
                let prefix = u64::from_be_bytes([site as u8, page as u8, language, 0, 0, 0, 0, 0]);
                (200, Token(prefix | version).text(page_size(page)).into())
            }
        };
    }

    /// Expects the answer of the version that `X-Version` names, if that can be right. A preset
    /// names one for each of its files, in the order in which it has read them.
    pub fn accept_version(&mut self, named: &str) -> Result<(), String> {
        let Some(dependence) = self.dependence else {
            return Ok(());
        };
        let allowed = dependence.oldest..=self.tenant.versions.written(dependence.subject);
        let versions: Result<Vec<u64>, _> = named.split(' ').map(str::parse).collect();
        match versions {
            Ok(all) if all.is_sorted() && all.iter().all(|it| allowed.contains(it)) => {
                self.expect_body(dependence.body, all[0]);
                Ok(())
            }
            _ => Err(format!("version `{named}` in place of {allowed:?}")),
        }
    }
}
