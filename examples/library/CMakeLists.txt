cmake_minimum_required(VERSION 3.25)
project(deposit_and_graft LANGUAGES CXX)

find_package(kvgraft 0.1 REQUIRED)

add_executable(deposit_and_graft main.cpp)
target_link_libraries(deposit_and_graft PRIVATE kvgraft::kvgraft)
