# What `cmake --install` installs, and the .deb and the tarball that `cpack` makes of it.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)
include(${CMAKE_CURRENT_LIST_DIR}/notices.cmake)

set(MAN_PAGE ${GENERATED}/ingot.1)
add_custom_command(
  OUTPUT ${MAN_PAGE}
  COMMAND ${CMAKE_COMMAND} -DINGOT=$<TARGET_FILE:ingot> -DPAGE=${MAN_PAGE} -P
          ${CMAKE_CURRENT_LIST_DIR}/man_page.cmake
  DEPENDS ingot ${CMAKE_CURRENT_LIST_DIR}/man_page.cmake
  VERBATIM)
add_custom_target(man_page ALL DEPENDS ${MAN_PAGE})

# The package holds no library, so it serves a project for any architecture.
set(PACKAGE_FOLDER ${CMAKE_INSTALL_DATADIR}/cmake/ingot)
configure_package_config_file(
  ${CMAKE_CURRENT_LIST_DIR}/ingot-config.cmake.in ${GENERATED}/ingot-config.cmake
  INSTALL_DESTINATION ${PACKAGE_FOLDER}
  PATH_VARS CMAKE_INSTALL_BINDIR
  NO_SET_AND_CHECK_MACRO NO_CHECK_REQUIRED_COMPONENTS_MACRO)
write_basic_package_version_file(${GENERATED}/ingot-config-version.cmake COMPATIBILITY SameMajorVersion
                                 ARCH_INDEPENDENT)

# cpack writes this file too, and could not if `sudo cmake --install` had made it.
file(TOUCH ${PROJECT_BINARY_DIR}/install_manifest.txt)

install(TARGETS ingot)
install(FILES ${MAN_PAGE} DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
install(FILES README.md ${NOTICES} DESTINATION ${CMAKE_INSTALL_DOCDIR})
install(DIRECTORY docs DESTINATION ${CMAKE_INSTALL_DOCDIR})
install(FILES ${GENERATED}/ingot-config.cmake ${GENERATED}/ingot-config-version.cmake
              ${CMAKE_CURRENT_LIST_DIR}/add_model.cmake ${CMAKE_CURRENT_LIST_DIR}/generate.cmake.in
        DESTINATION ${PACKAGE_FOLDER})

set(CPACK_GENERATOR DEB TGZ)
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_CONTACT "The ingot maintainers")
set(CPACK_PACKAGE_VENDOR ${CPACK_PACKAGE_CONTACT})
set(CPACK_PACKAGE_FILE_NAME ingot-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "ahead-of-time compiler for neural networks")
set(CPACK_PACKAGE_DESCRIPTION "Compiles an ONNX model into one C file and a standalone binary.")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
# Beside its libraries, ingot needs the programs that it runs.
set(CPACK_DEBIAN_PACKAGE_DEPENDS "clang-format (>= 1:14), gcc | clang, libc6-dev")
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "libpng-dev, libjpeg-dev")
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "cmake (>= 3.20)")
include(CPack)
