//! What a step may touch beside the paths of its call.

use std::path::PathBuf;

use super::Loader;
use super::format::{Allowance, NetworkText, ReachText, StepText};
use super::spanned::{At, Span, elements, is_on};
use crate::{Access, Grants, Need, PathGrant, Reach};

/// A kind of socket: its key, and the Landlock ABI and Linux version that can enforce a list.
struct Family(&'static str, Need<'static>, u32, &'static str);

const TCP: Family = Family("tcp", Need::Tcp, 4, "6.7");
const UNIX: Family = Family("unix", Need::Unix, 9, "7.1");

impl Loader<'_> {
    pub(super) fn grants(&mut self, text: &StepText, step_path: Option<&str>) -> Grants {
        let reads = elements(&text.read).iter().map(|path| (path, Access::FixedRead));
        let writes = elements(&text.write).iter().map(|path| (path, Access::FixedWrite));
        let paths = reads.chain(writes).filter_map(|(text, access)| {
            let path = self.absolute(text, text.span())?;
            self.fixed_grant(path, access, text.span())
        });
        let mut grants = Grants {
            paths: paths.collect(),
            tmp: is_on(&text.tmp),
            exec: text.exec.as_ref().map(|programs| {
                let programs = programs.iter().filter_map(|program| {
                    let name = self.constant(program, program.span())?;
                    self.program(&name, step_path, program.span())
                });
                programs.collect()
            }),
            locks: elements(&text.allow).contains(&Allowance::Locks),
            metadata: elements(&text.allow).contains(&Allowance::Metadata),
            ..Grants::default()
        };
        if let Some(network) = &text.network {
            self.network(network, &mut grants);
        }
        grants
    }

    pub(super) fn fixed_grant(
        &mut self,
        path: PathBuf,
        access: Access,
        span: Span,
    ) -> Option<PathGrant> {
        let real = self.real(&path, span.clone())?;
        self.writes.anchor(path.clone(), self.place(span.clone()));
        if access == Access::FixedWrite {
            self.needs(Need::Write(&real.path), span.clone());
            self.writes.allow(real.path, self.place(span), false);
        }
        Some(PathGrant { path, access })
    }

    fn network(&mut self, text: &NetworkText, grants: &mut Grants) {
        grants.tcp = self.reach(&text.tcp, TCP, |loader, port, span| match port {
            0 => loader.fail(span, "0 is not a port", "write ports from 1 to 65535, or \"any\""),
            _ => Some(*port),
        });
        // A socket need not exist yet: its server may start later.
        grants.unix = self.reach(&text.unix, UNIX, |loader, path, span| {
            let path = loader.absolute(path, span.clone())?;
            loader.writes.anchor(path.clone(), loader.place(span));
            Some(path)
        });
        if let Some(dns) = text.dns.as_ref().filter(|dns| ***dns) {
            self.needs(Need::Udp, dns.span());
            grants.dns = true;
        }
    }

    fn reach<T, U>(
        &mut self,
        text: &Option<At<ReachText<T>>>,
        Family(key, need, abi, linux): Family,
        convert: impl Fn(&mut Self, &T, Span) -> Option<U>,
    ) -> Reach<U> {
        let Some(text) = text else { return Reach::None };
        let reach = match &**text {
            ReachText::List(list) if list.is_empty() => return Reach::None,
            ReachText::List(list) => {
                let have = self.host.landlock_abi();
                if have < abi {
                    let cause = format!(
                        "this kernel cannot enforce a `{key}` list: that takes Landlock ABI {abi} \
                         (Linux {linux}), and it has {have}"
                    );
                    self.mistake(
                        text.span(),
                        cause,
                        format!("write `{key} = \"any\"` if the tool may reach them all"),
                    );
                }
                Reach::List(list.iter().filter_map(|it| convert(self, it, text.span())).collect())
            }
            ReachText::Any(_) => Reach::Any,
        };
        self.needs(need, text.span());
        reach
    }
}
