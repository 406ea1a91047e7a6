@echo off
rem Runs Backline from this checkout on Windows: `.\run song FILE`, `.\run up`, `.\run --help`.
rem The first use makes .venv, with the extras that the command needs.
setlocal
set "venv=%~dp0.venv"
if exist "%venv%\Scripts\python.exe" goto run

set "is_new_enough=import sys; sys.exit(sys.version_info < (3, 11))"
uv venv --quiet --python ">=3.11,<3.14" "%venv%" 2>nul
if exist "%venv%\Scripts\python.exe" goto run
py -3 -c "%is_new_enough%" 2>nul
if "%errorlevel%"=="0" py -3 -m venv "%venv%"
if exist "%venv%\Scripts\python.exe" goto run
python -c "%is_new_enough%" 2>nul
if "%errorlevel%"=="0" python -m venv "%venv%"
if exist "%venv%\Scripts\python.exe" goto run
echo run: Backline needs uv, or Python 3.11 or later. 1>&2
exit /b 2

:run
"%venv%\Scripts\python.exe" -I "%~dp0scripts\install.py" %*
if errorlevel 1 exit /b %errorlevel%
"%venv%\Scripts\backline.exe" %*
exit /b %errorlevel%
