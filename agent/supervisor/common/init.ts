// bubblewrap exits with 128 plus a signal's number, so a command that crashed would look like one that chose that exit
// code. This script is the command's parent, and reports on descriptor 3 how it really ended and what it used;
// launchers/init-report.ts reads that. It is in Perl, which starts in a millisecond and, unlike a shell, sees the whole
// wait status. It takes the command's variables as `escapeVariables` passes them.

import { SYSTEM_CALLS } from "../../system/system-calls.js";
import { ESCAPED_PREFIX } from "./escaped-environment.js";
import type { ProcessInvocation } from "./protocol.js";

// This makes a terminal the session's own, which a shell needs for job control and Ctrl-C.
const TIOCSCTTY = 0x540e;

const SCRIPT = String.raw`my ($setsid, $getrusage, $cwd, $count) = splice @ARGV, 0, 4;
my @names = splice @ARGV, 0, $count;
open my $report, ">&=", 3;
sub fail { syswrite $report, "$_[0] " . ($! + 0) . "\n"; exit $_[1] }
my $pid = fork // fail "fork", 125;
unless ($pid) {
  syscall $setsid + 0;
  ioctl STDIN, ${TIOCSCTTY}, 0 if -t STDIN;
  my @values = delete @ENV{map "${ESCAPED_PREFIX}$_", 0 .. $#names};
  delete $ENV{PWD};
  my %own;
  $own{$names[$_]} .= $values[$_] for 0 .. $#names;
  @ENV{keys %own} = values %own;
  chdir $cwd or fail "chdir", 125;
  exec { $ARGV[0] } @ARGV;
  fail "exec", $! == 2 ? 127 : 126;
}
$SIG{$_} = "IGNORE" for qw(HUP INT QUIT TERM USR1 USR2 PIPE);
waitpid $pid, 0;
my $usage = "\0" x 256;
syscall $getrusage + 0, -1, $usage;
syswrite $report, join(" ", "status", $?, unpack "l!5", $usage) . "\n";
exit($? & 127 ? 128 + ($? & 127) : $? >> 8);`;

/**
 * Returns the command line that runs a command in a session of its own. `names` are the real names of its escaped
 * variables.
 */
export function wrapInInit(perl: string, { argv, cwd }: ProcessInvocation, names: string[]): string[] {
  const calls = [SYSTEM_CALLS?.setsid, SYSTEM_CALLS?.getrusage].map(String);
  return [perl, "-e", SCRIPT, "--", ...calls, cwd, String(names.length), ...names, ...argv];
}
