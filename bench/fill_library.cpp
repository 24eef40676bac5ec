// Deposits ready tasks unchecked and in one transaction, to make a large library in seconds.

#include <exception>
#include <iostream>
#include <iterator>

#include "answering/kinds.h"
#include "deposits/edits.h"

int main(int argc, char** argv) try {
  using namespace kvgraft;
  if (argc != 2) {
    std::cerr << "usage: fill_library STORE < TASKS\n";
    return 2;
  }
  knowledge::Library library(argv[1], "", knowledge::all_kinds());
  sqlite::Transaction transaction(library.database());
  const std::string tasks(std::istreambuf_iterator<char>(std::cin), {});
  for (const TaskRecord& record : parse_tasks(tasks)) {
    knowledge::Deposit deposit = knowledge::Deposit::of(record.task, record.task.answer);
    knowledge::deposits::put(library, deposit, {"bench"});
  }
  transaction.commit();
  std::cout << "deposits: " << library.ledger().solutions << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
