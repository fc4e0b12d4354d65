// RUN: irc-opt --list-passes | filecheck %s --check-prefix=LIST
// LIST: {{^}} schedule Order ops
// LIST: beam=<int>

// RUN: not irc-opt %s -p 'func.func(shedule)' 2>&1 | filecheck %s --check-prefix=PASS
// PASS: irc-opt: error: unknown pass 'shedule'; did you mean 'schedule'?
// PASS-NEXT: func.func(shedule)
// PASS-NEXT: ^

// RUN: not irc-opt %s --schedule=baem=4 2>&1 | filecheck %s --check-prefix=OPTION
// OPTION: irc-opt: error: 'schedule' has no option 'baem'; did you mean 'beam'?
